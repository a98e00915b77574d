// Repair and burn-in: an operator's commands, run on a host in a pod that holds the chips concerned.
import {
  type ChipRecord,
  chipsInUse,
  foundChipsOf,
  describeExit,
  hasReportedPods,
  type HostRecord,
  hostSubject,
  type HostTask,
  lookAgain,
  newId,
  newPod,
  occupantsOf,
  type Plan,
  type PodRecord,
  put,
  stopped,
  type TaskPod,
  tell,
  warn,
  withoutOneOffs,
  type World,
} from '@muster/fleet';
import { DAY_MS, formatDuration, type HealthPolicySpec, HOUR_MS, WHOLE_CHIP } from '@muster/model';
import { chipsToRepair } from './chip-faults.ts';
import { judgeChip } from './judge.ts';
import { rulesOf } from './rules.ts';

const TASK_NAMESPACE = 'muster-system';
/** How long a repaired chip's reading is waited for. */
const READING_WITHIN_MS = 60_000;
/** How long after connecting an agent is given to report its pods. */
const REPORTS_WITHIN_MS = 3000;
const ASK_AGAIN_MS = 1000;
const OUTPUT_CHARACTERS_SHOWN = 300;

type Repair = NonNullable<HealthPolicySpec['repair']>;

/** Starts the repair or the burn-in that the host is due, once the chips that it needs are idle. */
export function startTask(world: World, host: HostRecord): Plan {
  const { repair, probation } = rulesOf(world.fleet).policy;
  if (host.task || host.state !== 'Ready' || !hasReportedPods(host)) return [];
  // A pod whose chips have yet to be found may get any.
  const held = occupantsOf(world.fleet, host.id).flatMap((pod) =>
    pod.state === 'ended' ? [] : chipsInUse(host, pod.chips, foundChipsOf(pod) && pod),
  );
  const busy = new Set([...held, ...host.chips.filter(({ id }) => host.node?.givenToOthers?.includes(id))]);
  const allIdle = (chips: readonly ChipRecord[]): boolean =>
    chips.every((chip) => !busy.has(chip) && !chip.foreignHolders?.length);

  const disturbedBy = ({ card }: ChipRecord): readonly ChipRecord[] =>
    host.chips.filter((other) => repair?.needsIdle === 'host' || other.card === card);
  const chip = chipsToRepair(world, host).find((each) => allIdle(disturbedBy(each)));
  if (repair && chip) {
    const notBefore = nextRepairAt(world, host, repair);
    if (world.now < notBefore) return [lookAgain(host.id, notBefore)];
    const repairs = [...host.repairs.filter(({ at }) => world.now - at < DAY_MS), { at: world.now, chip: chip.id }];
    return launch(world, { ...host, repairs }, { kind: 'repair', spec: repair, chips: [chip.id] }, disturbedBy(chip));
  }

  const unproven = host.chips.filter(
    (each) => each.unproven && each.health !== 'Unhealthy' && !each.cordon && allIdle([each]),
  );
  if (!probation.burnIn || unproven.length === 0 || host.cordon?.queued === false) return [];
  return launch(
    world,
    host,
    { kind: 'burn-in', spec: probation.burnIn, chips: unproven.map(({ id }) => id) },
    unproven,
  );
}

function nextRepairAt({ fleet }: World, host: HostRecord, { pauseSeconds, perHour }: Repair): number {
  const times = fleet.repairedHosts().flatMap(({ repairs }) => repairs.map(({ at }) => at));
  const oldestCounted = times.sort((a, b) => b - a)[perHour - 1] ?? -Infinity;
  return Math.max(oldestCounted + HOUR_MS, (host.repairs.at(-1)?.at ?? -Infinity) + pauseSeconds * 1000);
}

function launch(
  { now, random }: World,
  host: HostRecord,
  task: Pick<HostTask, 'kind' | 'spec' | 'chips'>,
  held: readonly ChipRecord[],
): Plan {
  const id = newId(random);
  const placement = `${task.kind} of chip ${task.chips.join(', ')}`;
  const pod = newPod<TaskPod>(
    {
      id,
      name: `${task.kind}-${id.slice(0, 8)}`,
      namespace: TASK_NAMESPACE,
      owner: { kind: 'Host', name: task.kind, uid: host.uid },
      rank: 0,
      attempt: 0,
      chips: held.map((chip) => chip.id),
      demand: { chipShare: WHOLE_CHIP, milliCpu: 0, memoryMiB: 0 },
      port: 0,
    },
    // Its agent runs it, on a Kubernetes node too.
    { kind: 'task', runtime: 'process', host: host.id, address: host.facts.address, createdAt: now, placement },
  );
  return [
    put('pods', pod),
    put('hosts', { ...host, task: { ...task, podId: id, startedAt: now, endedAt: null } }),
    tell(hostSubject(host), task.kind === 'repair' ? 'RepairStarted' : 'BurnInStarted', placement),
  ];
}

/** Follows the host's task to its outcome. */
export function followTask(world: World, host: HostRecord): Plan {
  const { fleet, now } = world;
  const { task } = host;
  if (!task) return [];
  if (task.endedAt !== null) return awaitReading(world, host, task, task.endedAt);

  const pod = fleet.pods.get(task.podId);
  if (pod?.state === 'ended' && pod.exit?.cause === 'exited') {
    if (pod.exit.code !== 0) return fail(world, host, task, `${describeExit(pod.exit)}${outputOf(pod)}`);
    return task.kind === 'repair' ? [put('hosts', { ...host, task: { ...task, endedAt: now } })] : pass(host, task);
  }
  const stop = (reason: string): Plan =>
    pod && !pod.exit ? [put('pods', stopped(pod, { reason, graceMs: 0, now }))] : [];
  // Kubernetes does not know of a task, so another scheduler may give its chips away.
  const lostChip = pod?.chips.some((id) => host.node?.givenToOthers?.includes(id));
  if (!pod || pod.state === 'ended' || pod.mustReplace !== null || host.state === 'Lost' || lostChip) {
    return [...stop('it was interrupted'), put('hosts', { ...host, task: null })];
  }
  // It may have ended in time on a host that could not say so.
  if (host.state !== 'Ready' || !host.connected) return [];
  const timeoutMs = task.spec.timeoutSeconds * 1000;
  const deadline = Math.max(task.startedAt + timeoutMs, world.contact.connectedAt(host.id) + REPORTS_WITHIN_MS);
  if (now < deadline) return [lookAgain(host.id, deadline)];
  const overdue = `did not end within ${formatDuration(timeoutMs)}`;
  return [...stop(`it ${overdue}`), ...fail(world, host, task, overdue)];
}

function outputOf({ exit }: PodRecord): string {
  const output = exit?.logTail.trim().slice(-OUTPUT_CHARACTERS_SHOWN) ?? '';
  return output && `: ${output}`;
}

/** A reset that exits 0 proves nothing until the chip has been read again. */
function awaitReading(world: World, host: HostRecord, task: HostTask, endedAt: number): Plan {
  const { now, contact } = world;
  if (contact.readSince(host.id) < endedAt) {
    if (now >= endedAt + READING_WITHIN_MS) return fail(world, host, task, 'was followed by no reading');
    return [{ type: 'readChips', host: host.id, notBefore: endedAt }, lookAgain(host.id, now + ASK_AGAIN_MS)];
  }
  const reset = withChips(host, task, (chip) => withoutOneOffs(chip, now));
  const rules = rulesOf(world.fleet);
  const stillFaulty = reset.chips.some(
    (chip) => task.chips.includes(chip.id) && judgeChip(rules, chip, [], now).failed,
  );
  return stillFaulty
    ? fail(world, reset, task, 'left the fault in place')
    : [put('hosts', reset), tell(hostSubject(host), 'Repaired', `chip ${task.chips.join(', ')} was reset`)];
}

function pass(host: HostRecord, task: HostTask): Plan {
  return [
    put(
      'hosts',
      withChips(host, task, (chip) => ({ ...chip, unproven: false })),
    ),
    tell(hostSubject(host), 'BurnInPassed', `chip ${task.chips.join(', ')} passed`),
  ];
}

function fail(world: World, host: HostRecord, task: HostTask, how: string): Plan {
  const subject = hostSubject(host);
  const message = `${task.kind} of chip ${task.chips.join(', ')} ${how}`;
  if (task.kind === 'repair') {
    const willRetry = chipsToRepair(world, host).some(({ id }) => task.chips.includes(id));
    const outlook = willRetry ? '' : '; it will not be tried again, and needs a person';
    return [put('hosts', { ...host, task: null }), warn(subject, 'RepairFailed', message + outlook)];
  }
  const latch = {
    level: 'ManuallySeparateNPU',
    reason: `failed its burn-in, which ${how}`,
    since: world.now,
    code: null,
  } as const;
  return [
    put(
      'hosts',
      withChips(host, task, (chip) => ({ ...chip, latch })),
    ),
    warn(subject, 'BurnInFailed', message),
  ];
}

/** The host with its task over, and the task's chips edited. */
function withChips(host: HostRecord, task: HostTask, edit: (chip: ChipRecord) => ChipRecord): HostRecord {
  const chips = host.chips.map((chip) => (task.chips.includes(chip.id) ? edit(chip) : chip));
  return { ...host, chips, task: null, judged: false };
}
