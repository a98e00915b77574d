// What every view shares: the hosts in brief, the fleet's status, and whether they are current.
import { type FleetStatus, type HostBrief, messageOf } from '@muster/model';
import { byName } from '../format.ts';
import { call } from './api.ts';
import { Shared } from './shared.ts';
import { recoveries, watch } from './watch.ts';

/** A change to a host is followed up at once, and further ones together after this long. */
const STATUS_GAP_MS = 1500;
const STATUS_EVERY_MS = 4000;

/** In order of name. */
export const hosts = new Shared<HostBrief[] | undefined>(undefined);
export const status = new Shared<FleetStatus | undefined>(undefined);
/** When what is shown was last known to be current; null while it is. */
export const staleSince = new Shared<string | null>(null);
export const statusError = new Shared<string | null>(null);

/** For after an action, whose effect must show. */
export async function refreshStatus(): Promise<void> {
  status.set(await call('GET /api/v1/status'));
}

/** Returns how to stop. */
export function followFleet(): () => void {
  const known = new Map<string, HostBrief>();
  let names: string[] = [];
  let isOpen = true;
  let heardAt = new Date().toISOString();
  let watchedRevision = 0;
  let askedAt = -Infinity;
  let isAsking = false;
  let hasStopped = false;
  let timer: number | undefined;

  function judgeFreshness(): void {
    const isCurrent = isOpen && statusError.value === null;
    if (isCurrent) heardAt = new Date().toISOString();
    staleSince.set(isCurrent ? null : heardAt);
  }

  function askSoon(): void {
    if (isAsking || hasStopped || document.hidden) return;
    const isBehind = (status.value?.revision ?? -1) < watchedRevision || status.value?.jobs.Recovering !== 0;
    const waitMs = isBehind || staleSince.value !== null ? STATUS_GAP_MS : STATUS_EVERY_MS;
    clearTimeout(timer);
    timer = window.setTimeout(() => void ask(), Math.max(0, askedAt + waitMs - performance.now()));
  }

  async function ask(): Promise<void> {
    [isAsking, askedAt] = [true, performance.now()];
    try {
      const answer = await call('GET /api/v1/status');
      if (hasStopped) return;
      status.set(answer);
      if (statusError.value !== null) recoveries.set(recoveries.value + 1);
      statusError.set(null);
    } catch (error) {
      if (hasStopped) return;
      statusError.set(messageOf(error));
    }
    isAsking = false;
    judgeFreshness();
    askSoon();
  }

  const stopWatching = watch(
    { kind: 'Host', brief: true },
    (message) => {
      if (message.type === 'snapshot') known.clear();
      else for (const { name } of message.deleted) known.delete(name);
      const isSameSet = known.size === names.length && (message.hosts ?? []).every(({ name }) => known.has(name));
      for (const host of message.hosts ?? []) known.set(host.name, host);
      if (!isSameSet || message.type === 'snapshot') names = [...known.keys()].sort(byName);
      hosts.set(names.map((name) => known.get(name) as HostBrief));
      watchedRevision = message.revision;
      askSoon();
    },
    (open) => {
      judgeFreshness();
      isOpen = open;
      judgeFreshness();
      askSoon();
    },
  );
  document.addEventListener('visibilitychange', askSoon);
  askSoon();

  return () => {
    hasStopped = true;
    stopWatching();
    clearTimeout(timer);
    document.removeEventListener('visibilitychange', askSoon);
    hosts.set(undefined);
    status.set(undefined);
    staleSince.set(null);
    statusError.set(null);
  };
}
