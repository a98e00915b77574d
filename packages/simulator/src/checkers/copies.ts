import type { HostRecord } from '@muster/fleet';
import { isStart } from '../world/events.ts';
import type { PodProcess } from '../world/pod-process.ts';
import { changesTo, type Checker } from './checker.ts';

/** A witness that hears of a removal this soon has stopped vouching in time. */
const TOLD_WITHIN_MS = 1000;

/** Two copies of a rank never run at once, in one job or in two of one name, unless the job has `onDisconnect: keep`. */
export const checkCopies: Checker = (world, fail) => {
  const { clock, stored } = world;
  /** Those that were left behind on an operator's word, that their host or its witness was down, which was wrong. */
  const saidToBeGone = new Set<string>();
  /** The witnesses of a removed host that have had no lease orders since. */
  const untold = new Set<string>();
  const removals: { at: number; witnesses: string[]; excuse(): void }[] = [];
  const witnessesOf = (host: HostRecord | undefined): string[] => host?.terms?.flatMap((term) => term.witnesses) ?? [];
  const leftBehind = new Set<string>();
  const removed = new Set<string>();
  const isWronglyDown = (name: string): boolean =>
    world.machine(name)?.powered !== false && (stored.hosts.get(name)?.confirmedDown ?? removed.has(name));

  function noteRemoval(host: HostRecord): void {
    const [pods, witnesses] = [world.processesOn(host.id), witnessesOf(host)];
    const excuse = (): void => pods.forEach(({ id }) => saidToBeGone.add(id));
    removed.add(host.id);
    for (const witness of witnesses) untold.add(witness);
    // With no witness, it renews its own lease.
    if (host.terms?.some((term) => term.witnesses.length === 0) || host.confirmedDown || witnesses.some(isWronglyDown))
      excuse();
    removals.push({ at: clock.now(), witnesses, excuse });
  }

  const isRunning = ({ order, ending, frozen }: PodProcess): boolean => !order.deferred && !ending && !frozen;
  const isGuarded = ({ id, order }: PodProcess): boolean =>
    (order.stopOnDisconnect || order.identity.freezes === true) && !saidToBeGone.has(id);

  /** Its rank may be given away at any moment, even if there is no room for that yet. */
  function checkLeftBehind(process: PodProcess | undefined): void {
    if (process && leftBehind.has(process.id) && isRunning(process) && isGuarded(process))
      fail(`${process.name} runs on ${process.host} though it was abandoned`);
  }

  function check(process: PodProcess): void {
    const { owner, namespace, rank } = process.order.identity;
    if (owner.kind !== 'Job' || !isRunning(process) || !isGuarded(process)) return;
    for (const other of world.liveProcesses) {
      const { identity } = other.order;
      const isSameJob =
        identity.owner.kind === 'Job' && identity.owner.name === owner.name && identity.namespace === namespace;
      if (other !== process && isSameJob && identity.rank === rank && isRunning(other) && isGuarded(other))
        fail(`${process.name} on ${process.host} overlaps ${other.name} on ${other.host}`);
    }
  }

  return {
    ofStore: [leftBehind],
    observe(event) {
      if (isStart(event) || event.type === 'processThawed') check(event.process);
      if (event.type === 'processThawed') checkLeftBehind(event.process);
      for (const { after: pod } of changesTo('pods', event)) {
        if (!pod) continue;
        const isLeftOnAWord =
          pod.abandoned && [pod.host, ...witnessesOf(stored.hosts.get(pod.host))].some(isWronglyDown);
        if (isLeftOnAWord) saidToBeGone.add(pod.id);
        if (pod.abandoned && pod.freezes) leftBehind.add(pod.id);
        checkLeftBehind(world.processes.get(pod.id));
      }
      for (const { id, before, after } of changesTo('hosts', event)) {
        if (before && !after) noteRemoval(before);
        else if (after?.connected) removed.delete(id);
      }
      if (event.type === 'delivered' && event.message.type === 'lease') untold.delete(event.host);
    },
    afterStep() {
      while (clock.now() - (removals[0]?.at ?? Infinity) >= TOLD_WITHIN_MS) {
        const removal = removals.shift();
        if (removal?.witnesses.some((witness) => untold.has(witness))) removal.excuse();
      }
    },
  };
};
