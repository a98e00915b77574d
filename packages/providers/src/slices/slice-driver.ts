import { isDeepStrictEqual } from 'node:util';
import { timingOf } from '@muster/autoscaler';
import type { Engine } from '@muster/engine';
import { type Change, factType, isLive, put, type SliceRecord, workersOf } from '@muster/fleet';
import { type CancelTimer, type Clock, messageOf, type Refusal, sliceStatus, Unavailable } from '@muster/model';
import { originOf } from './origin.ts';
import { providerOf, type Provisioning, type SliceHandle } from './provider.ts';
import { refusalOf } from './refusal.ts';

const POLL_SECONDS = { fresh: 2, vm: 5, tpu: 10, settled: 60 };
/** A stock-out shows within this long of a create, if it is going to. */
const FRESH_MS = 30_000;
/** A create whose answer was lost may take effect up to this much later. */
const LATE_CREATE_MS = 120_000;

type News = Partial<
  Pick<SliceRecord, 'origin' | 'accepted' | 'createUnanswered' | 'operation' | 'status' | 'callError' | 'startup'>
>;

const AGENTS_RETURN_MS = 60_000;

const sliceRead = factType('slice', ({ fleet }, id: string, news: News) => {
  const current = fleet.slices.get(id);
  const updated = current && { ...current, ...news };
  return updated && !isDeepStrictEqual(updated, current) ? [put('slices', updated)] : [];
});

function refused(refusal: Refusal, { gone = false } = {}): News {
  return { accepted: true, status: sliceStatus({ state: 'FAILED', detail: refusal.message, refusal, gone }) };
}

/** A zone that is closed to the project refuses reads too. Nothing was asked for there, so nothing is left behind. */
function refusedUnasked(error: unknown, zone: string): News | undefined {
  const refusal = refusalOf(error, zone);
  return error instanceof Unavailable || refusal.reach === 'everywhere' ? undefined : refused(refusal, { gone: true });
}

interface Poller {
  handle?: SliceHandle;
  /** Set while it waits for its next turn, and unset while it is having one. */
  cancelWait?: CancelTimer | undefined;
  isWantedAgain: boolean;
  /** When a create was last left without an answer. */
  unansweredAt?: number;
  /** For a slice that the last coordinator may have created: until when its agents get to say so. */
  awaitsAgentsUntil?: number;
}

function isUnasked({ accepted }: SliceRecord, { unansweredAt }: Poller): boolean {
  return !accepted && unansweredAt === undefined;
}

/**
 * Brings providers in line with the stored slices. Each slice has one call under way at a time, and what that
 * finds is committed before the next, so a crash at any point is mended by the first read after it.
 */
export class SliceDriver {
  readonly #engine: Engine;
  readonly #clock: Clock;
  readonly #provisioning: Provisioning | undefined;
  readonly #pollers = new Map<string, Poller>();
  #stopped = false;

  constructor(engine: Engine, { clock, provisioning }: { clock: Clock; provisioning?: Provisioning | undefined }) {
    this.#engine = engine;
    this.#clock = clock;
    this.#provisioning = provisioning;
    // The last coordinator may have died in the middle of any create.
    for (const { id, kind, accepted, createUnanswered } of engine.fleet.slices.values()) {
      const isInDoubt = kind !== 'hosts' && (!accepted || createUnanswered);
      const doubt = isInDoubt && { unansweredAt: clock.now(), awaitsAgentsUntil: clock.now() + AGENTS_RETURN_MS };
      this.#wait(id, { isWantedAgain: false, ...doubt }, 0);
    }
  }

  converge(changes: readonly Change[]): void {
    for (const change of changes) {
      if (change.table === 'slices' && change.before?.deleteOrdered !== change.after?.deleteOrdered)
        this.#wake(change.id);
      // The provider may know why a worker has fallen silent.
      if (change.table === 'hosts' && change.after?.slice && change.before?.state === 'Ready')
        if (change.after.state !== 'Ready') this.#wake(change.after.slice.id);
    }
  }

  stop(): void {
    this.#stopped = true;
    for (const poller of this.#pollers.values()) poller.cancelWait?.();
  }

  #wake(id: string): void {
    const poller = this.#pollers.get(id);
    if (poller && !poller.cancelWait) poller.isWantedAgain = true;
    else this.#wait(id, poller ?? { isWantedAgain: false }, 0);
  }

  #wait(id: string, poller: Poller, delayMs: number): void {
    poller.cancelWait?.();
    if (this.#stopped) return;
    this.#pollers.set(id, poller);
    poller.cancelWait = this.#clock.after(delayMs, () => {
      poller.cancelWait = undefined;
      poller.isWantedAgain = false;
      void this.#takeTurn(id, poller);
    });
  }

  async #takeTurn(id: string, poller: Poller): Promise<void> {
    const slice = this.#engine.fleet.slices.get(id);
    if (!slice) return void this.#pollers.delete(id);
    const askedAt = this.#clock.now();
    const news = await this.#visit(slice, poller).then(
      // Only a read that began after the last moment for a late create shows that there was none.
      (found): News => ({
        callError: null,
        createUnanswered: askedAt - (poller.unansweredAt ?? -Infinity) < LATE_CREATE_MS,
        ...found,
      }),
      (error: unknown): News =>
        (isUnasked(slice, poller) && refusedUnasked(error, slice.zone)) || { callError: messageOf(error) },
    );
    if (this.#stopped) return;
    this.#engine.report(`slice ${id}`, sliceRead(id, news), () =>
      this.#wait(id, poller, poller.isWantedAgain ? 0 : this.#pollMs(id)),
    );
  }

  /** Only an agent's hello shows that the database was put back, and the slice may then have come and gone since. */
  #mayBeRolledBack({ awaitsAgentsUntil = 0 }: Poller): boolean {
    const hosts = this.#clock.now() < awaitsAgentsUntil ? [...this.#engine.fleet.hosts.values()] : [];
    return hosts.length > 0 && !hosts.some(({ connected }) => connected);
  }

  async #visit(slice: SliceRecord, poller: Poller): Promise<News> {
    const provider = providerOf(this.#provisioning, slice.provider);
    if (provider.origin && !slice.origin) {
      const origin = isUnasked(slice, poller) ? provider.origin : await originOf(slice, provider, provider.origin);
      poller.isWantedAgain = true;
      return { origin };
    }
    const handle = (poller.handle ??= provider.slice(slice));
    // Its own timers wake it too, so it has to ask whether the gate is open.
    if (!this.#engine.acting) return slice.accepted ? { status: await handle.describe() } : {};
    const isGoing = slice.status?.state === 'DELETING' && !slice.status.gone;
    if (slice.deleteOrdered && !isGoing) await handle.terminate();
    const wasMade = this.#wasMade(slice.id);
    const status = await handle.describe();
    // Read first, since an earlier create may have worked without its answer being stored.
    const isUnmade = !slice.accepted && status.gone && !wasMade;
    // A late create has overtaken this answer.
    if (isUnmade && this.#wasMade(slice.id)) return {};
    if (isUnmade && isLive(slice) && !slice.fromBackup)
      return this.#mayBeRolledBack(poller) ? {} : this.#create(slice.id, poller);
    const isBooting = slice.phase === 'agents' && isLive(slice) && !slice.startup;
    // The log only adds to what the agent's joining shows, so being unable to read it is no fault.
    const startup = isBooting && (await handle.startupResult?.().catch(() => null));
    return { accepted: true, status, ...(startup && { startup }) };
  }

  /** By its workers' showing, whatever the provider has answered. Their hosts may have been deleted since. */
  #wasMade(id: string): boolean {
    const { slices, hosts } = this.#engine.fleet;
    const slice = slices.get(id);
    return (
      !!slice &&
      (slice.phase === 'agents' || slice.readyAt !== null || workersOf(slice).some((host) => hosts.get(host)))
    );
  }

  async #create(id: string, poller: Poller): Promise<News> {
    const slice = this.#engine.fleet.slices.get(id);
    if (!slice || !isLive(slice) || !this.#provisioning) return {};
    const { requestId, zone, scaleGroup, template, origin } = slice;
    try {
      // Lent hosts have their agents already.
      const worker = slice.kind === 'hosts' ? undefined : await this.#provisioning.workerConfigOf(slice);
      const config = { ...template, id, requestId, zone, scaleGroup, origin };
      poller.handle = await providerOf(this.#provisioning, slice.provider).createSlice(config, worker);
      return { accepted: true, operation: poller.handle.operation };
    } catch (error) {
      if (error instanceof Unavailable) {
        if (slice.kind !== 'hosts') poller.unansweredAt = this.#clock.now();
        throw error;
      }
      // An earlier create has landed meanwhile.
      if (this.#wasMade(id)) return {};
      return refused(refusalOf(error, zone));
    }
  }

  #pollMs(id: string): number {
    const { fleet } = this.#engine;
    const slice = fleet.slices.get(id);
    if (!slice || (slice.kind === 'hosts' && slice.accepted && !slice.status && !slice.callError)) return 0;
    const isCalm =
      slice.status?.state === 'READY' && workersOf(slice).every((host) => fleet.hosts.get(host)?.state === 'Ready');
    let pace: keyof typeof POLL_SECONDS = slice.kind === 'vm' || slice.deleteOrdered ? 'vm' : 'tpu';
    if (this.#clock.now() - slice.createdAt < FRESH_MS) pace = 'fresh';
    else if (isCalm || slice.status?.queue === 'waiting') pace = 'settled';
    return (timingOf(fleet, slice).pollSeconds ?? POLL_SECONDS[pace]) * 1000;
  }
}
