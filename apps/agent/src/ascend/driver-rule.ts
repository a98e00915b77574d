// Ascend's driver takes a process for a container unless it is in the host's mount namespace or is privileged. When such
// a process loads the driver's library, every /dev/davinciN that it sees is bound to its namespace and refused to other
// containers. When that namespace's oldest process ends, the rest lose their chips. See uda_access.c in the driver.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { count } from '@muster/model';
import type { Finding } from '@muster/probes';
import { deviceFilesOf } from '../device-files.ts';
import { readProcessTable } from '../process/process-table.ts';
import { carriesPodMark } from '../process/process-tree.ts';
import { type Confinement, confinementOf } from './confinement.ts';

/** The device files come only once the driver is loaded, which may be after the agent has started. */
const INSTALLED_DRIVER = ['/etc/ascend_install.info', '/usr/local/Ascend/driver'];

const HARM = "Ascend's driver takes it for a container, and would keep every NPU from real ones";
const SANDBOXED = `has a mount namespace of its own, so ${HARM}; run it without ProtectSystem, ReadWritePaths, PrivateTmp and the like (see \`systemctl cat muster-agent\`)`;

export interface DriverUser {
  /** Its chips are the kubelet's to give. */
  onKubernetes: boolean;
  /** Whether it starts programs as users other than root, who lack its privileges. */
  changesUser: boolean;
}

/** Worded to follow the process's name. A container that was given chips may keep them, as its pods are inside it. */
export function whyDriverMisjudges(confinement: Confinement | undefined, user: DriverUser): string | null {
  if (confinement === undefined || confinement.place === 'init') return null;
  if (confinement.privileged && !user.changesUser) return null;
  if (confinement.place === 'sandbox') return SANDBOXED;
  if (!user.onKubernetes) return null;
  return confinement.privileged
    ? `is in a container, where a program must stay root, or ${HARM}; name no other user, in the health policy or with --pod-user`
    : `is not fully privileged, so ${HARM}; give its container \`privileged: true\`, the host's users and no read-only /sys/fs/cgroup`;
}

/** Why this process must not run `npu-smi` or load DCMI. Those open its own /dev, whatever --host-root says. */
export function whyDriverIsOffLimits(user: DriverUser): string | null {
  const hasDriver = INSTALLED_DRIVER.some((path) => existsSync(path)) || deviceFilesOf('ascend', '/').length > 0;
  const why = hasDriver ? whyDriverMisjudges(confinementOf('self'), user) : null;
  return why && `muster-agent ${why}`;
}

function sandboxedPodProcesses(): number[] {
  return readProcessTable()
    .processes.map(({ pid }) => pid)
    .filter((pid) => carriesPodMark(pid) && confinementOf(pid)?.place === 'sandbox');
}

/** Why the service, which has that main process, should not be restarted now. /proc/uda is the loaded driver's. */
export function whyRestartHarms(pid: number | undefined, hostRoot: string): string | null {
  if (pid === undefined || !existsSync(join(hostRoot, 'proc/uda'))) return null;
  if (confinementOf(pid)?.place !== 'sandbox' || sandboxedPodProcesses().length === 0) return null;
  return "the running agent and its pods have a mount namespace of their own, and Ascend's driver takes the pods' NPUs away when that agent ends; `muster drain` this host first, or stop the service to go ahead anyway";
}

/** Of the service, which has that main process, and of the pods that any agent has left running. */
export function examineMountNamespaces(pid: number | undefined): Finding[] {
  const findings: Finding[] = [];
  const place = pid === undefined ? undefined : confinementOf(pid)?.place;
  const service = `muster-agent.service (pid ${pid})`;
  if (place === 'init') findings.push({ status: 'ok', text: `${service} is in the host's mount namespace` });
  else if (place) findings.push({ status: 'problem', text: `${service} ${SANDBOXED}` });

  const strays = sandboxedPodProcesses();
  if (strays.length === 0) return findings;
  const text = `pods are outside the host's mount namespace (${count(strays.length, 'pid')}, such as ${strays[0]}), where they can lose their NPUs or keep them from containers; drain this host to start them again`;
  return [...findings, { status: 'warning', text }];
}
