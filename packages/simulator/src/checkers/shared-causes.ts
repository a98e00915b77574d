import { type ChipRecord, chipsInUse, type HostRecord, isHeld, type PodRecord, type Strike } from '@muster/fleet';
import { LEVELS } from '@muster/model';
import { signsOf } from '../world/chips.ts';
import { changesTo, type Checker } from './checker.ts';

const AT_ONCE_MS = 300_000;

function graveCodesOf({ faults }: ChipRecord): string[] {
  return faults.flatMap(({ code, level, clearedAt }) =>
    clearedAt === null && LEVELS[level].health === 'Unhealthy' ? code : [],
  );
}

function countOf({ reason }: Strike, strikes: readonly Strike[]): number {
  return strikes.filter((each) => each.reason === reason).length;
}

/** A code that many hosts got at once ends no running pod and counts against no host. A lone chip's is never held back. */
export const checkSharedCauses: Checker = (world, fail) => {
  const { stored, coordinator } = world;
  /** By code: the chips that really had it, each as its host and number. */
  const reallyHad = new Map<string, Set<string>>();
  /** Since when each chip has been stored with a grave fault, by the coordinator's clock. */
  const sickSince = new Map<string, number>();

  /** That a person confirmed it, and that a job brought it, are checked below and with the trails. */
  function isShared(code: string): boolean {
    const hosts = [...stored.hosts.values()];
    const isConfirmed = ({ condemnations = [] }: HostRecord): boolean =>
      condemnations.some(({ state, causes }) => state === 'Confirmed' && causes.includes(code));
    const cameWithJob = (host: string): boolean =>
      stored.incidentsByStruckHost
        .get(host)
        .some(({ struck }) => struck?.some((each) => each.host === host && each.shows === 'Followed'));
    const condemned = hosts.filter(
      ({ id, chips }) =>
        !cameWithJob(id) &&
        chips.some(
          (chip) =>
            graveCodesOf(chip).includes(code) &&
            coordinator.now() - (sickSince.get(`${id} ${chip.id}`) ?? 0) < AT_ONCE_MS,
        ),
    );
    const units = new Set(condemned.map(({ id, slice }) => slice?.id ?? id));
    return units.size >= 3 && condemned.length >= hosts.length / 10 && !hosts.some(isConfirmed);
  }

  function checkEviction(pod: PodRecord | undefined): void {
    const host = stored.hosts.get(pod?.host ?? '');
    if (!pod || !host || pod.exit || (pod.kind === 'foreign' && pod.crashCode)) return;
    const sick = chipsInUse(host, pod.chips, pod).filter(({ health }) => health === 'Unhealthy');
    const isSpared = (chip: ChipRecord): boolean =>
      !chip.drill &&
      !chip.latch &&
      coordinator.now() - (sickSince.get(`${host.id} ${chip.id}`) ?? 0) < AT_ONCE_MS &&
      graveCodesOf(chip).every(isShared);
    if (sick.length > 0 && sick.every(isSpared))
      fail(`${pod.name} was evicted for ${sick.flatMap(graveCodesOf).join()}, which many hosts got at once`);
  }

  function checkHost(before: HostRecord | undefined, { id, condemnations = [], strikes }: HostRecord): void {
    for (const each of condemnations) {
      const { state, causes, since } = each;
      const chips = new Set(causes.flatMap((code) => [...(reallyHad.get(code) ?? [])]));
      const hosts = new Set([...chips].map((chip) => chip.split(' ')[0]));
      if (isHeld(each) && chips.size < 2) fail(`the lone fault ${causes.join()} of ${id} is held back`);
      if (state === 'Confirmed' && !world.requested.has('shared causes')) fail(`nobody confirmed the fault of ${id}`);
      if (state !== 'Withheld') continue;
      if (hosts.size < 2) fail(`the breaker is open for ${causes.join()}, which only ${id} had`);
      // Another of its chips may have the same health word for a fault that is not withheld.
      const own = causes.filter((code) =>
        condemnations.every((other) => isHeld(other) || !other.causes.includes(code)),
      );
      // A corrected clock rewrites every time, and may make them equal, so records are not told apart by theirs.
      const wasWithheld = before?.condemnations?.some(
        (old) => old.state === state && old.chip === each.chip && old.causes.join() === causes.join(),
      );
      const checked = wasWithheld ? (before?.strikes ?? []) : [];
      const unchecked = strikes.filter(
        (strike, at) => countOf(strike, strikes.slice(0, at + 1)) > countOf(strike, checked),
      );
      if (unchecked.some((strike) => strike.at >= since && strike.causes?.some((code) => own.includes(code))))
        fail(`${causes.join()} counts against ${id}, though the breaker is open for it`);
    }
  }

  return {
    ofStore: [sickSince],
    observe(event) {
      // A start with the clock set ahead is taken for a long outage.
      if (event.type === 'clockStepped') sickSince.clear();
      const fault = event.type === 'chipFailed' && world.machine(event.host)?.chips.faults.get(event.chip);
      if (fault) {
        for (const sign of signsOf(fault))
          reallyHad.set(sign, (reallyHad.get(sign) ?? new Set<string>()).add(`${event.host} ${event.chip}`));
      }
      for (const { id, before, after } of changesTo('hosts', event)) {
        for (const chip of after?.chips ?? []) {
          const old = before?.chips.find((each) => each.id === chip.id);
          const wasSick = old !== undefined && (graveCodesOf(old).length > 0 || old.latch !== null);
          // A latched chip that gets a code again has not newly failed.
          if (graveCodesOf(chip).length === 0) sickSince.delete(`${id} ${chip.id}`);
          else if (!wasSick) sickSince.set(`${id} ${chip.id}`, coordinator.now());
        }
        if (after) checkHost(before, after);
      }
      for (const { before, after } of changesTo('incidents', event)) {
        for (const { reason, podId } of after?.faults ?? [])
          if (reason === 'CardUnhealthy' && !before?.faultyPodIds.includes(podId))
            checkEviction(stored.pods.get(podId));
      }
      for (const { before, after } of changesTo('pods', event))
        if (!before?.mustReplace && after?.mustReplace?.startsWith('CardUnhealthy')) checkEviction(after);
    },
  };
};
