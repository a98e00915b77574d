import { readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { type ChipFacts, type Logger, systemClock } from '@muster/model';
import {
  amending,
  detectVendor,
  diskCheck,
  type HostCheck,
  KernelEvents,
  KernelLog,
  NO_VENDOR_FOUND,
  type Probe,
  RdmaPorts,
  realMachine,
  scriptChecks,
  SIMULATED_FAULTS_FILE,
  simulatedProbe,
  type ProbeContext,
  UnlistedChips,
  vendorProbe,
} from '@muster/probes';
import { orInvalid, selfCommand } from '@muster/service';
import type { HostChecks, Supervisor } from '@muster/supervisor';
import { whyDriverIsOffLimits } from './ascend/driver-rule.ts';
import { occupancyOf } from './occupancy.ts';
import type { HealthFlags, ProbeFlags } from './options.ts';

/** The hidden subcommand that loads the Ascend driver's library. */
export const DCMI_COMMAND = 'watch-dcmi';

const NO_CHIPS: Probe = { read: () => Promise.resolve([]) };

/** What a running agent gives its probe. Without it, a probe leaves nothing behind and changes nothing. */
interface RunningAgent {
  dataDir: string;
  kernelLog: KernelLog | undefined;
  dcmi: boolean;
  hasGiven: (chip: number) => boolean;
}

/** What a running agent watches. `agent` is not called before it has started. */
export function hostHealth(
  flags: HealthFlags,
  dataDir: string,
  logger: Logger,
  agent: () => Pick<Supervisor, 'checkNow' | 'hasGiven'>,
): { probe: Probe; checks: HostChecks } {
  const context = probeContextOf(flags, logger);
  const vendor = vendorOf(flags, context);
  const checksHost = wantsHostChecks(flags);
  const kernelLog =
    checksHost || vendor === 'nvidia'
      ? new KernelLog(context, join(dataDir, 'kernel-log.json'), () => agent().checkNow())
      : undefined;
  const probe = hostProbe(flags, context, {
    dataDir,
    kernelLog,
    dcmi: flags.dcmi === 'on',
    hasGiven: (chip) => agent().hasGiven(chip),
  });
  if (probe === null && flags.vendor === 'auto') logger.info({}, `${NO_VENDOR_FOUND}, so this host offers no chips`);
  const { checkDir } = flags;
  if (checkDir !== undefined) orInvalid('--check-dir needs a folder', () => readdirSync(checkDir));
  const unlisted = unlistedChips(flags, context);
  const builtIn = checksHost
    ? [kernelLog, unlisted, rdmaPorts(context, dataDir)].filter((check) => check !== undefined)
    : [];
  const list = (): HostCheck[] => [...builtIn, ...folderChecks(flags, dataDir)];
  const compared = amending(probe ?? NO_CHIPS, (chips) => {
    if (unlisted?.observe(chips)) agent().checkNow();
    return chips;
  });
  return { probe: compared, checks: { list, intervalMs: flags.checkInterval } };
}

export function probeContextOf({ hostRoot, probeTimeout }: ProbeFlags, logger: Logger): ProbeContext {
  if (hostRoot !== '/') orInvalid('--host-root needs a folder', () => readdirSync(hostRoot));
  return { machine: realMachine(hostRoot), root: hostRoot, clock: systemClock, logger, timeoutMs: probeTimeout };
}

/** Null when the host has no real chips to read. */
export function vendorOf({ vendor, simulate }: ProbeFlags, { machine }: ProbeContext): ChipFacts['vendor'] | null {
  if (simulate !== undefined || vendor === 'none') return null;
  return vendor === 'auto' ? detectVendor(machine) : vendor;
}

/** Null on a host without chips. Simulated chips fail as a file in the data folder says. */
export function hostProbe(flags: ProbeFlags, context: ProbeContext, agent?: RunningAgent): Probe | null {
  if (flags.simulate !== undefined) {
    return simulatedProbe(flags.simulate, agent && join(agent.dataDir, SIMULATED_FAULTS_FILE));
  }
  const vendor = vendorOf(flags, context);
  if (vendor === null) return null;
  const refusal = vendor === 'ascend' ? whyNpusAreLeftAlone(flags, agent) : null;
  if (refusal) return { read: () => Promise.reject(new Error(refusal)) };
  const probe = vendorProbe(vendor, context, {
    occupancy: occupancyOf(flags, context.machine, agent?.hasGiven),
    dcmiCommand: agent?.dcmi ? dcmiCommand() : undefined,
    removesLockfile: agent !== undefined,
  });
  return agent?.kernelLog ? new KernelEvents(probe, agent.kernelLog) : probe;
}

/** A running agent answers for its pods too. On a node those are only repairs and burn-ins, which are judged one by one. */
export function whyNpusAreLeftAlone({ kubernetesNode }: ProbeFlags, agent?: RunningAgent): string | null {
  const onKubernetes = kubernetesNode !== undefined;
  return whyDriverIsOffLimits({ onKubernetes, changesUser: agent !== undefined && !onKubernetes });
}

/** Undefined where the agent was told to leave the host's chips alone. */
export function unlistedChips({ vendor, simulate }: ProbeFlags, { machine }: ProbeContext): UnlistedChips | undefined {
  return simulate !== undefined || vendor === 'none' ? undefined : new UnlistedChips(machine);
}

export function rdmaPorts(context: ProbeContext, dataDir: string, options?: { readOnly: boolean }): RdmaPorts {
  return new RdmaPorts(context, join(dataDir, 'rdma-ports.json'), options);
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
