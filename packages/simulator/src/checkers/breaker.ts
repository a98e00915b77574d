import type { SliceMembership } from '@muster/fleet';
import { changesTo, type Checker } from './checker.ts';
import { type Hearing, type Moment, RECONNECT_WITHIN_MS, Silence } from './silence.ts';

function isMass(silent: number, hosts: number): boolean {
  return silent >= 3 && silent > hosts * 0.3;
}

/** No host is `Lost` while many are silent together, nor soon after; and the breaker opens for nothing less. */
export const checkBreaker: Checker = (world, fail) => {
  const { suspectAfterMs, lostAfterMs } = world.settings;
  const silence = new Silence(world);
  // Both are kept by hearing, so that they lapse when the host is heard again.
  /** A verdict was allowed at some time. A failing store can put off its commit until the breaker has opened. */
  const mayBeLost = new WeakSet<Hearing>();
  const withheldAt = new WeakMap<Hearing, Moment>();
  const confirmedDown = new WeakSet<Hearing>();
  let massSince: Moment | null = null;
  let wasOpen = false;

  const maybeSilent = ({ at }: Hearing): boolean => silence.atMostMsSince(at) + 1 >= suspectAfterMs;
  const surelySilent = ({ at }: Hearing): boolean => silence.atLeastMsSince(at) > suspectAfterMs;
  const storedAsLost = (host: string): boolean => world.stored.hosts.get(host)?.state === 'Lost';
  /** The coordinator may have heard a lost host again, with the commit still to come. */
  const heardWhileLost = new Set<string>();
  const mayCount = (): Hearing[] =>
    [...silence.hosts]
      .filter(([host]) => !storedAsLost(host) || heardWhileLost.has(host))
      .map(([, hearing]) => hearing);

  const sliceOf = ({ host }: Hearing): SliceMembership | undefined => world.stored.hosts.get(host)?.slice;
  /** A slice counts as one host. */
  const countOf = (hearings: Hearing[]): number => new Set(hearings.map((each) => sliceOf(each)?.id ?? each)).size;
  const isExplained = (hearing: Hearing): boolean => confirmedDown.has(hearing) || sliceOf(hearing)?.down === true;

  function allowVerdicts(): void {
    for (const hearing of silence.hosts.values()) {
      if (silence.atMostMsSince(hearing.at) + 1 < (hearing.connected ? lostAfterMs : RECONNECT_WITHIN_MS)) continue;
      const withheldSince = withheldAt.get(hearing);
      const isWithheld = withheldSince && silence.atMostMsSince(withheldSince) < lostAfterMs - silence.slackMs;
      if (!isWithheld || isExplained(hearing)) mayBeLost.add(hearing);
    }
  }

  function withholdVerdicts(): void {
    const hosts = mayCount();
    const silent = hosts.filter((hearing) => surelySilent(hearing) && !mayBeLost.has(hearing) && !isExplained(hearing));
    massSince = isMass(countOf(silent), countOf(hosts)) ? (massSince ?? silence.now()) : null;
    if (!massSince || silence.atLeastMsSince(massSince) <= silence.slackMs) return;
    for (const hearing of silent) {
      if (silence.atLeastMsSince(hearing.at) > suspectAfterMs + silence.slackMs) withheldAt.set(hearing, silence.now());
    }
  }

  function checkOpening(): void {
    const hosts = mayCount();
    const silent = countOf(hosts.filter((hearing) => maybeSilent(hearing) && !sliceOf(hearing)?.down));
    const surelyCounted = countOf(hosts.filter((hearing) => !mayBeLost.has(hearing)));
    if (!isMass(silent, surelyCounted))
      fail(`the breaker opened with only ${silent} of ${countOf(hosts)} hosts silent`);
  }

  return {
    observe(event) {
      silence.observe(event);
      if (event.type === 'coordinatorStarted') {
        heardWhileLost.clear();
        massSince = null;
      }
      if (event.type === 'heard' && storedAsLost(event.host)) heardWhileLost.add(event.host);
      if (event.type === 'breakerReset')
        for (const hearing of mayCount().filter(maybeSilent)) confirmedDown.add(hearing);
      for (const { id, before, after } of changesTo('hosts', event)) {
        if (after?.state === before?.state) continue;
        heardWhileLost.delete(id);
        allowVerdicts();
        const hearing = silence.hosts.get(id);
        if (after?.state === 'Lost' && hearing && withheldAt.has(hearing) && !mayBeLost.has(hearing)) {
          fail(`${id} is Lost though the breaker should withhold that`);
        }
      }
    },
    afterStep() {
      const serving = world.coordinator.serving;
      const breaker = serving?.plane.hosts.breaker;
      // Kubernetes nodes have a breaker of their own.
      const open = breaker?.open === true && !breaker.reason.includes('Kubernetes nodes');
      // Nearly always nobody is silent, and there is nothing to work out.
      if (![...silence.hosts.values()].some(maybeSilent)) massSince = null;
      else if (serving) {
        allowVerdicts();
        withholdVerdicts();
      }
      if (open && !wasOpen) checkOpening();
      wasOpen = open;
    },
  };
};
