// To teach `muster-agent doctor` something, add a check to the list at the end.
import { existsSync } from 'node:fs';
import { type ChipFacts, type ChipReading, countEach, describeHolder, type HostCondition } from '@muster/model';
import {
  examineAscendNetwork,
  examineDcmi,
  examineKernelLog,
  examineRdma,
  examineTpus,
  type Finding,
  type HostCheck,
  NO_VENDOR_FOUND,
  type ProbeContext,
} from '@muster/probes';
import { mainPidOf } from '@muster/service';
import { examineMountNamespaces } from '../ascend/driver-rule.ts';
import { examineContainers } from '../container/options.ts';
import {
  dcmiCommand,
  folderChecks,
  rdmaPorts,
  unlistedChips,
  wantsHostChecks,
  whyNpusAreLeftAlone,
} from '../host-probe.ts';
import { examineKubelet } from '../kubelet/examine.ts';
import type { HealthFlags, PodFlags } from '../options.ts';
import { checkTools, findTools } from '../process/tools.ts';
import { within } from '../read-once.ts';
import { examineLimits, examinePodUser } from './pod-checks.ts';
import { examineWitnesses } from './witness-checks.ts';

export interface DoctorFlags extends HealthFlags, PodFlags {
  dataDir?: string;
  json?: boolean;
  capture?: string;
}

export interface DoctorContext {
  flags: DoctorFlags;
  context: ProbeContext;
  vendor: ChipFacts['vendor'] | null;
  /** The one reading that all checks share; null on a host without chips. */
  readChips(): Promise<ChipReading[] | null>;
}

/** Nothing, when the check does not apply. An error is a problem. */
type DoctorCheck = (host: DoctorContext) => Finding[] | Promise<Finding[]>;

function examinePodTools(): Finding[] {
  const tools = findTools(process.env.PATH);
  checkTools(tools);
  const findings: Finding[] = [{ status: 'ok', text: 'coreutils and grep are in order' }];
  if (tools.bash === null) findings.push({ status: 'warning', text: 'bash was not found, and `setup` needs it' });
  if (!tools.hasSetpriv) findings.push({ status: 'warning', text: 'setpriv was not found, and `user` needs it' });
  return findings;
}

async function examineChips(host: DoctorContext): Promise<Finding[]> {
  const chips = await host.readChips();
  if (chips === null) {
    return host.flags.vendor === 'none' ? [] : [{ status: 'warning', text: `none: ${NO_VENDOR_FOUND}` }];
  }
  const kinds = chips.map(({ vendor, model, simulated }) => `${simulated ? 'simulated ' : ''}${vendor} ${model}`);
  const counts = [...countEach(kinds)].map(([kind, amount]) => `${amount} × ${kind}`);
  return [{ status: 'ok', text: counts.join(', ') }, ...chips.flatMap(troublesOf)];
}

function troublesOf({ logicId, reportedHealth, codes = [], foreignHolders = [] }: ChipReading): Finding[] {
  const findings = foreignHolders.map((holder): Finding => ({
    status: 'warning',
    text: `chip ${logicId} is held by ${describeHolder(holder)}`,
  }));
  if (reportedHealth.toUpperCase() === 'OK') return findings;
  const text = [`chip ${logicId} reports ${reportedHealth}`, ...codes.map(({ code }) => code)].join(' ');
  return [{ status: reportedHealth === 'Warning' ? 'warning' : 'problem', text }, ...findings];
}

/** A chip that cannot be read is no use, though the host's others are. */
async function examinePci(host: DoctorContext): Promise<Finding[]> {
  const check = unlistedChips(host.flags, host.context);
  const chips = await host.readChips().catch(() => undefined);
  if (check === undefined || chips === undefined) return [];
  check.observe(chips ?? []);
  return (await check.run()).map(({ message }) => ({ status: 'problem', text: message }));
}

async function examineNetwork(host: DoctorContext): Promise<Finding[]> {
  const chips = host.vendor === 'ascend' ? await host.readChips().catch(() => null) : null;
  if (chips === null) return [];
  return within(host.flags.probeTimeout, 'hccn_tool', (signal) => examineAscendNetwork(host.context, chips, signal));
}

async function examinePorts({ flags, context }: DoctorContext): Promise<Finding[]> {
  if (!wantsHostChecks(flags) || flags.dataDir === undefined) return [];
  const ports = rdmaPorts(context, flags.dataDir, { readOnly: true });
  return within(flags.probeTimeout, 'an adapter', () => examineRdma(ports));
}

async function examineFolders({ flags }: DoctorContext): Promise<Finding[]> {
  // The agent makes its data folder when it first runs.
  const dataDir = flags.dataDir !== undefined && existsSync(flags.dataDir) ? flags.dataDir : undefined;
  const resultOf = async (check: HostCheck): Promise<Finding[]> => {
    const conditions = await within(flags.probeTimeout, 'it', (signal) => check.run(signal)).catch(
      (error: Error): HostCondition[] => [{ name: check.name, severity: 'Degraded', message: error.message }],
    );
    if (conditions.length === 0) return [{ status: 'ok', text: check.name }];
    return conditions.map(({ name, severity, message }) => ({
      status: severity === 'Note' ? 'warning' : 'problem',
      text: `${name}: ${message}`,
    }));
  };
  return (await Promise.all(folderChecks(flags, dataDir).map(resultOf))).flat();
}

export const DOCTOR_CHECKS: Record<string, DoctorCheck> = {
  'pod tools': examinePodTools,
  'pod user': ({ flags, vendor, context }) => examinePodUser(flags.podUser, vendor, context.root),
  'pod limits': ({ flags }) => examineLimits(flags.podCgroup),
  containers: ({ flags, vendor }) => examineContainers(flags, vendor),
  'mount namespace': ({ vendor }) => (vendor === 'ascend' ? examineMountNamespaces(mainPidOf('muster-agent')) : []),
  chips: examineChips,
  PCI: examinePci,
  'chip network': examineNetwork,
  DCMI: ({ vendor, flags, context }) =>
    vendor === 'ascend' && flags.dcmi === 'on' && !whyNpusAreLeftAlone(flags)
      ? examineDcmi(context, dcmiCommand())
      : [],
  'TPU devices': ({ vendor, context }) => (vendor === 'tpu' ? examineTpus(context) : []),
  'kernel log': async (host) =>
    host.vendor === 'nvidia' || wantsHostChecks(host.flags)
      ? examineKernelLog(host.context, (await host.readChips().catch(() => null)) ?? [])
      : [],
  kubelet: ({ flags, context }) => examineKubelet(flags, context),
  'RDMA ports': examinePorts,
  'host checks': examineFolders,
  witnesses: ({ flags, context }) => examineWitnesses(flags.dataDir, context.logger),
};
