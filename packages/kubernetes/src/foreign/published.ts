// The texts that Ascend's rescheduler publishes, which other components and people's scripts read.
import { isDeepStrictEqual } from 'node:util';
import { physicalIdOf } from '@muster/agents';
import {
  type ChipRecord,
  type FleetView,
  type ForeignJobRecord,
  healthOf,
  type HostRecord,
  isForeign,
  type RestartHistory,
} from '@muster/fleet';
import * as z from 'zod';
import { chipResourceOf } from '../chips.ts';
import { gangKeyOfJob } from './group-facts.ts';
import { jsonText } from './json-text.ts';

/** A ConfigMap holds 1 MiB. */
const HISTORY_BYTES = 950 * 1024;
const RESTARTS_KEPT = 10;

const faultSchema = z
  .object({ RescheduleReason: z.string(), PodName: z.string(), NodeName: z.string(), NodeRankIndex: z.string() })
  .transform((it) => ({
    reason: it.RescheduleReason,
    pod: it.PodName,
    node: it.NodeName,
    rankIndex: it.NodeRankIndex,
  }));
const restartSchema = z
  .object({ RescheduleTimeStamp: z.number().min(0).max(1e11), ReasonOfTask: z.array(faultSchema).nullable() })
  .transform((it) => ({ at: it.RescheduleTimeStamp * 1000, faults: it.ReasonOfTask ?? [] }));
const historySchema = z
  .object({ TotalRescheduleTimes: z.int().min(0), RescheduleRecords: z.array(restartSchema).nullable() })
  .transform((it) => ({
    total: it.TotalRescheduleTimes,
    restarts: it.RescheduleRecords?.slice(0, RESTARTS_KEPT) ?? [],
  }));
const historiesSchema = jsonText(z.record(z.string(), historySchema));
const entriesSchema = jsonText(z.record(z.string(), z.unknown())).catch({});
const nodesSchema = jsonText(z.array(z.looseObject({ NodeName: z.string(), UpdateTime: z.number() }))).catch([]);

/** Whether the entry under a job's key is another rescheduler's. */
export type IsOthers = (key: string) => boolean;

function jobsOf(fleet: FleetView): ForeignJobRecord[] {
  return fleet
    .foreignJobs()
    .filter(isForeign)
    .filter(({ attempt, foreign }) => attempt > 0 && foreign.unprotected === null);
}

/** Go writes a map in the order of its keys. */
function mapText(entries: [string, unknown][]): string {
  return entries.length === 0 ? '' : JSON.stringify(Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1))));
}

function othersIn(text: string, isOthers: IsOthers): [string, unknown][] {
  return Object.entries(entriesSchema.parse(text)).filter(([key]) => isOthers(key));
}

export function retriesText(fleet: FleetView, before: string, isOthers: IsOthers): string {
  const own = jobsOf(fleet)
    .filter(({ spec }) => spec.recovery.retries > 0)
    .map((job): [string, unknown] => [
      gangKeyOfJob(job),
      { UUID: job.foreign.owner.uid, Times: Math.max(job.retriesLeft, 0) },
    ]);
  return mapText([...othersIn(before, isOthers), ...own]);
}

export function historyText(fleet: FleetView, before: string, isOthers: IsOthers): string {
  const others = othersIn(before, isOthers);
  const own = jobsOf(fleet)
    .filter(({ foreign }) => foreign.history.total > 0)
    .map(historyOf);
  for (let round = 0; ; round++) {
    const text = mapText([...others, ...own.map((entry): [string, unknown] => [entry.JobID, entry])]);
    if (Buffer.byteLength(text) <= HISTORY_BYTES || round === RESTARTS_KEPT) return text;
    for (const { RescheduleRecords: records } of own) if (records && records.length > 1) records.pop();
  }
}

function historyOf(job: ForeignJobRecord): z.input<typeof historySchema> & { JobID: string } {
  const { total, restarts } = job.foreign.history;
  return {
    JobID: gangKeyOfJob(job),
    TotalRescheduleTimes: total,
    RescheduleRecords: restarts.map(({ at, faults }) => ({
      LogFileFormatTime: new Date(at).toISOString().replace(/^\d+-(\d+)-(\d+)T(.{8}).*/, 'I$1$2 $3'),
      RescheduleTimeStamp: Math.floor(at / 1000),
      ReasonOfTask: faults.map(({ reason, pod, node, rankIndex }) => ({
        RescheduleReason: reason,
        PodName: pod,
        NodeName: node,
        NodeRankIndex: rankIndex,
      })),
    })),
  };
}

/** By job. Throws if the text cannot be read. */
export function historiesIn(text: string): Map<string, RestartHistory> {
  return new Map(Object.entries(historiesSchema.parse(text || '{}')));
}

/** A node's `UpdateTime` moves only when the rest of its entry does. */
export function faultNodesText(fleet: FleetView, before: string, now: number): string {
  const shown = new Map(nodesSchema.parse(before).map((entry) => [entry.NodeName, entry]));
  const entries = [...fleet.hosts.values()]
    .flatMap(faultNodeOf)
    .sort((a, b) => (a.NodeName < b.NodeName ? -1 : 1))
    .map((entry) => {
      const { UpdateTime, ...last } = shown.get(entry.NodeName) ?? {};
      return { ...entry, UpdateTime: isDeepStrictEqual(last, entry) ? UpdateTime : Math.floor(now / 1000) };
    });
  return entries.length === 0 ? '' : JSON.stringify(entries);
}

function faultNodeOf(host: HostRecord): ({ NodeName: string } & Record<string, unknown>)[] {
  if (!host.nodeStatus) return [];
  const state = host.nodeStatus.state === 'Ready' ? healthOf(host) : 'NodeUnhealthy';
  if (state === 'Healthy') return [];
  const family = host.agentless ? host.chips[0]?.model : chipResourceOf(host, undefined)?.split('/')[1];
  const nameOf = (chip: ChipRecord): string => `${family}-${physicalIdOf(chip)}`;
  const orNull = <T>(list: T[]): T[] | null => (list.length > 0 ? list : null);
  const faults = host.chips
    .filter(({ health, networkHealthy }) => health !== 'Healthy' || !networkHealthy)
    .map((chip) => ({
      fault_type: chip.health === 'Healthy' ? 'CardNetworkUnhealthy' : 'CardUnhealthy',
      npu_name: nameOf(chip),
      fault_level: chip.level,
      fault_handling: chip.level,
      large_model_fault_level: chip.level,
      fault_code: codesOf(chip).join(','),
    }));
  return [
    {
      FaultDeviceList: orNull(faults),
      NodeName: host.nodeStatus.name,
      UnhealthyNPU: orNull(host.chips.filter(({ health }) => health === 'Unhealthy').map(nameOf)),
      NetworkUnhealthyNPU: orNull(host.chips.filter(({ networkHealthy }) => !networkHealthy).map(nameOf)),
      NodeHealthState: state,
    },
  ];
}

function codesOf({ faults, pluginFaults = [], drill, latch }: ChipRecord): string[] {
  const raised = faults.filter(({ source, clearedAt }) => source !== 'word' && clearedAt === null);
  return [...new Set([...[...raised, ...pluginFaults].map(({ code }) => code), latch?.code, drill])].flatMap(
    (code) => code || [],
  );
}
