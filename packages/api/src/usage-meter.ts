// Where chip time goes. Each record has a rate in some accounts, and a commit changes only the rates of what it touched.
import type { Account } from '@muster/engine';
import {
  causeOf,
  type Change,
  type FleetView,
  gangSizeOf,
  grantOf,
  historyOf,
  type HostRecord,
  isEarlyPod,
  type JobRecord,
  type PodRecord,
  whyBarred,
} from '@muster/fleet';
import { WHOLE_CHIP } from '@muster/model';

/** In thousandths of a chip, so that what is added and taken away comes to exactly nothing. */
type Rate = Account & { readonly share: number };

export class UsageMeter {
  readonly #fleet: FleetView;
  readonly #rates = new Map<string, Rate[]>();
  readonly #totals = new Map<string, { account: Account; share: number; since: number; shareMs: number }>();

  constructor(fleet: FleetView, now: number) {
    this.#fleet = fleet;
    for (const host of fleet.hosts.values()) this.#set(`hosts ${host.id}`, ratesOfHost(host), now);
    for (const job of fleet.jobs.values()) this.#set(`jobs ${job.id}`, ratesOfJob(fleet, job), now);
    for (const pod of fleet.pods.values()) this.#set(`pods ${pod.id}`, ratesOfPod(pod), now);
  }

  follow(changes: readonly Change[], now: number): void {
    for (const change of changes) {
      const key = `${change.table} ${change.id}`;
      if (change.table === 'hosts') this.#set(key, change.after ? ratesOfHost(change.after) : [], now);
      if (change.table === 'jobs') this.#set(key, change.after ? ratesOfJob(this.#fleet, change.after) : [], now);
      if (change.table === 'pods') this.#set(key, change.after ? ratesOfPod(change.after) : [], now);
    }
  }

  /** Passes what has accrued to `keep`, and starts again from nothing unless that throws. */
  collect(now: number, keep: (amounts: (Account & { chipMs: number })[]) => void): void {
    const amounts = [...this.#totals.values()].map(({ account, share, since, shareMs }) => ({
      ...account,
      chipMs: (shareMs + share * (now - since)) / WHOLE_CHIP,
    }));
    keep(amounts.filter(({ chipMs }) => chipMs > 0));
    for (const [key, total] of this.#totals) {
      if (total.share === 0) this.#totals.delete(key);
      else Object.assign(total, { since: now, shareMs: 0 });
    }
  }

  #set(key: string, rates: Rate[], now: number): void {
    for (const rate of this.#rates.get(key) ?? []) this.#add(rate, -1, now);
    for (const rate of rates) this.#add(rate, 1, now);
    if (rates.length > 0) this.#rates.set(key, rates);
    else this.#rates.delete(key);
  }

  #add({ namespace, use, cause, share }: Rate, sign: 1 | -1, now: number): void {
    const key = `${namespace} ${use} ${cause}`;
    const total = this.#totals.get(key) ?? { account: { namespace, use, cause }, share: 0, since: now, shareMs: 0 };
    total.shareMs += total.share * (now - total.since);
    total.since = now;
    total.share += sign * share;
    this.#totals.set(key, total);
  }
}

function ratesOfJob(fleet: FleetView, job: JobRecord): Rate[] {
  const { id, namespace, phase, queued, spec } = job;
  const share = Math.round(gangSizeOf(job) * spec.template.chips * WHOLE_CHIP);
  if (share === 0 || phase === 'Succeeded' || phase === 'Failed') return [];
  const [incident] = phase === 'Recovering' ? historyOf(fleet, id) : [];
  if (incident) return [{ namespace, use: 'lost', cause: causeOf(incident), share }];
  return [{ namespace, use: phase === 'Running' ? 'running' : queued ? 'waiting' : 'starting', cause: '', share }];
}

function ratesOfPod(pod: PodRecord): Rate[] {
  const share = pod.holding && isEarlyPod(pod) ? pod.chips.length * pod.demand.chipShare : 0;
  return share === 0 ? [] : [{ namespace: pod.namespace, use: grantOf(pod) ? 'claimed' : 'standby', cause: '', share }];
}

function ratesOfHost(host: HostRecord): Rate[] {
  const ofHost = host.state === 'Lost' ? 'lost' : whyBarred(host);
  const out = host.chips.flatMap(({ health, cordon }): Rate[] => {
    const ofChip = health === 'Unhealthy' || health === 'Degraded' ? health.toLowerCase() : cordon && 'cordoned';
    const cause = ofHost ?? ofChip;
    return cause === null ? [] : [{ namespace: '', use: 'unavailable', cause, share: WHOLE_CHIP }];
  });
  return [{ namespace: '', use: 'capacity', cause: '', share: host.chips.length * WHOLE_CHIP }, ...out];
}
