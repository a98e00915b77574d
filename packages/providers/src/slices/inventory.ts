import { adoptSlices, type Inventory } from '@muster/autoscaler';
import type { Engine } from '@muster/engine';
import { type Change, factType, put } from '@muster/fleet';
import { type CancelTimer, type Clock, messageOf, type ProviderName, providerNameSchema } from '@muster/model';
import { providerOf, type Provisioning } from './provider.ts';

const RETRY_MS = 30_000;

const slicesListed = factType('slices listed', adoptSlices);
const nothingListed = factType('nothing listed', ({ fleet }) =>
  [...fleet.scaleGroups.values()].map((group) => put('scaleGroups', { ...group, unlisted: null })),
);

/** Compares the database with what the providers have: before any scaling, and from then on for leaks. */
export class InventorySync {
  readonly #engine: Engine;
  readonly #clock: Clock;
  readonly #provisioning: Provisioning | undefined;
  #cancelWait: CancelTimer | undefined;
  #rounds = 0;
  #stopped = false;

  constructor(engine: Engine, { clock, provisioning }: { clock: Clock; provisioning?: Provisioning | undefined }) {
    this.#engine = engine;
    this.#clock = clock;
    this.#provisioning = provisioning;
    if (!provisioning && engine.fleet.scaleGroups.size === 0) return;
    engine.report('unlisted', nothingListed(), () => this.#wait(0));
  }

  converge(changes: readonly Change[]): void {
    const needsListing = (change: Change): boolean =>
      change.table === 'scaleGroups' && change.after?.unlisted === null && change.before?.unlisted !== null;
    if (changes.some(needsListing)) this.#wait(0);
  }

  /** Resolves once all that was found is stored, with why the listing is incomplete, if it is. */
  async sync(): Promise<string[]> {
    const gaps = (await Promise.all(providerNameSchema.options.map((name) => this.#list(name)))).flat();
    const everyMs = this.#provisioning?.inventoryMs;
    // A group may have come too late for this round.
    if ([...this.#engine.fleet.scaleGroups.values()].some(({ unlisted }) => unlisted === null)) this.#wait(0);
    else if (everyMs !== undefined) this.#wait(gaps.length > 0 ? Math.min(everyMs, RETRY_MS) : everyMs);
    return gaps;
  }

  stop(): void {
    this.#stopped = true;
    this.#cancelWait?.();
  }

  #wait(delayMs: number): void {
    this.#cancelWait?.();
    if (!this.#stopped) this.#cancelWait = this.#clock.after(delayMs, () => void this.sync());
  }

  async #list(name: ProviderName): Promise<string[]> {
    const { fleet } = this.#engine;
    const groups = [...fleet.scaleGroups.values()].filter(({ spec }) => spec.provider === name);
    if (groups.length === 0 && !this.#provisioning?.providers[name]) return [];
    const stored = [...fleet.slices.values()].filter(({ provider }) => provider === name);
    const zones = new Set([...groups.flatMap(({ spec }) => spec.zones), ...stored.map(({ zone }) => zone)]);
    let inventory: Inventory;
    try {
      inventory = await providerOf(this.#provisioning, name).inventory([...zones]);
    } catch (error) {
      inventory = { slices: [], gaps: [{ zone: null, message: messageOf(error) }] };
    }
    // One that was deleted during the listing must not come back.
    const known = new Set(stored.map(({ id }) => id));
    const slices = inventory.slices.filter(({ id }) => !known.has(id));
    const listed = slicesListed(name, { slices, gaps: inventory.gaps });
    await new Promise<void>((committed) =>
      this.#engine.report(`inventory ${this.#rounds++} of ${name}`, listed, committed),
    );
    return inventory.gaps.map(({ message }) => message);
  }
}
