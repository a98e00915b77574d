import { readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { type ChipFacts, type Logger, systemClock } from '@muster/model';
import {
  AscendProbe,
  detectVendor,
  diskCheck,
  type HostCheck,
  KernelEvents,
  KernelLog,
  NO_VENDOR_FOUND,
  NvidiaProbe,
  type Probe,
  realMachine,
  scriptChecks,
  SIMULATED_FAULTS_FILE,
  simulatedProbe,
  type ProbeContext,
  TpuProbe,
} from '@muster/probes';
import { orInvalid, selfCommand } from '@muster/service';
import type { HostChecks } from '@muster/supervisor';
import { whyDriverIsOffLimits } from './ascend/driver-rule.ts';
import { readText } from './files.ts';
import type { HealthFlags, ProbeFlags } from './options.ts';
import { carriesPodMark } from './process/process-tree.ts';

/** The hidden subcommand that loads the Ascend driver's library. */
export const DCMI_COMMAND = 'watch-dcmi';

const NO_CHIPS: Probe = { read: () => Promise.resolve([]) };

/** What a running agent gives its probe. Without it, a probe leaves nothing behind and changes nothing. */
interface RunningAgent {
  dataDir: string;
  kernelLog: KernelLog | undefined;
  dcmi: boolean;
}

/** What a running agent watches. */
export function hostHealth(flags: HealthFlags, dataDir: string, logger: Logger): { probe: Probe; checks: HostChecks } {
  const context = probeContextOf(flags, logger);
  const vendor = vendorOf(flags);
  const checksHost = wantsHostChecks(flags);
  const kernelLog =
    checksHost || vendor === 'nvidia' ? new KernelLog(context, join(dataDir, 'kernel-log.json')) : undefined;
  const probe = hostProbe(flags, context, { dataDir, kernelLog, dcmi: flags.dcmi === 'on' });
  if (probe === null && flags.vendor === 'auto') logger.info({}, `${NO_VENDOR_FOUND}, so this host offers no chips`);
  const { checkDir } = flags;
  if (checkDir !== undefined) orInvalid('--check-dir needs a folder', () => readdirSync(checkDir));
  const list = (): HostCheck[] => [...(checksHost && kernelLog ? [kernelLog] : []), ...folderChecks(flags, dataDir)];
  return { probe: probe ?? NO_CHIPS, checks: { list, intervalMs: flags.checkInterval } };
}

export function probeContextOf({ hostRoot, probeTimeout }: ProbeFlags, logger: Logger): ProbeContext {
  if (hostRoot !== '/') orInvalid('--host-root needs a folder', () => readdirSync(hostRoot));
  return { machine: realMachine(hostRoot), root: hostRoot, clock: systemClock, logger, timeoutMs: probeTimeout };
}

/** Null when the host has no real chips to read. */
export function vendorOf({ vendor, simulate, hostRoot }: ProbeFlags): ChipFacts['vendor'] | null {
  if (simulate !== undefined || vendor === 'none') return null;
  return vendor === 'auto' ? detectVendor(realMachine(hostRoot)) : vendor;
}

/** Null on a host without chips. Simulated chips fail as a file in the data folder says. */
export function hostProbe(flags: ProbeFlags, context: ProbeContext, agent?: RunningAgent): Probe | null {
  if (flags.simulate !== undefined) {
    return simulatedProbe(flags.simulate, agent && join(agent.dataDir, SIMULATED_FAULTS_FILE));
  }
  const probe = vendorProbe(flags, context, agent);
  return probe && agent?.kernelLog ? new KernelEvents(probe, agent.kernelLog) : probe;
}

function vendorProbe(flags: ProbeFlags, context: ProbeContext, agent?: RunningAgent): Probe | null {
  switch (vendorOf(flags)) {
    case 'ascend': {
      const refusal = whyNpusAreLeftAlone(flags, agent);
      if (refusal) return { read: () => Promise.reject(new Error(refusal)) };
      return new AscendProbe(context, agent?.dcmi ? dcmiCommand() : undefined);
    }
    case 'tpu':
      return new TpuProbe(context, {
        belongsToPod: (pid) => belongsToPod(flags, pid),
        removesLockfile: agent !== undefined,
      });
    case 'nvidia':
      return new NvidiaProbe(context);
    case null:
      return null;
  }
}

/** A running agent answers for its pods too. On a node those are only repairs and burn-ins, which are judged one by one. */
export function whyNpusAreLeftAlone({ kubernetesNode }: ProbeFlags, agent?: RunningAgent): string | null {
  const onKubernetes = kubernetesNode !== undefined;
  return whyDriverIsOffLimits({ onKubernetes, changesUser: agent !== undefined && !onKubernetes });
}

function belongsToPod({ kubernetesNode, hostRoot }: ProbeFlags, pid: number): boolean {
  if (carriesPodMark(pid)) return true;
  return (
    kubernetesNode !== undefined &&
    /kubepods|cri-containerd|crio-/.test(readText(join(hostRoot, `proc/${pid}/cgroup`)) ?? '')
  );
}

export function dcmiCommand(): string[] {
  return [...selfCommand(), DCMI_COMMAND];
}

/** A simulated host should not be judged by the machine that it happens to run on. */
export function wantsHostChecks({ hostChecks, simulate }: HealthFlags): boolean {
  return hostChecks === undefined ? simulate === undefined : hostChecks === 'on';
}

/** The checks of disks, and the operator's own. */
export function folderChecks(flags: HealthFlags, dataDir: string | undefined): HostCheck[] {
  const folders = [...(dataDir !== undefined && wantsHostChecks(flags) ? [dataDir] : []), ...(flags.checkDisk ?? [])];
  const disks = [...new Set(folders.map((folder) => resolve(folder)))].map(diskCheck);
  return [...disks, ...(flags.checkDir === undefined ? [] : scriptChecks(resolve(flags.checkDir)))];
}
