import { UsageMeter } from '@muster/api';
import type { Account, Engine } from '@muster/engine';
import { timeOf } from '@muster/fleet';
import { type CancelTimer, type Clock, every, HOUR_MS, type Logger, messageOf, sum, type Usage } from '@muster/model';
import type { SqliteStore } from '@muster/store';

const STORE_EVERY_MS = 60_000;

/** Meters chip time, and stores it each minute. A crash loses what is not yet stored. */
export class UsageLedger {
  readonly #meter: UsageMeter;
  readonly #store: SqliteStore;
  readonly #clock: Clock;
  readonly #log: Logger;
  readonly #cancel: CancelTimer;

  constructor({ engine, store, clock, log }: { engine: Engine; store: SqliteStore; clock: Clock; log: Logger }) {
    this.#meter = new UsageMeter(engine.fleet, clock.now());
    this.#store = store;
    this.#clock = clock;
    this.#log = log;
    engine.onCommit(({ changes }) => this.#meter.follow(changes, clock.now()));
    this.#cancel = every(clock, STORE_EVERY_MS, () => this.#storeNow());
  }

  report(periodMs: number, reaches: (namespace: string) => boolean): Usage {
    this.#storeNow();
    const now = this.#clock.now();
    const since = Math.max(Math.floor((now - periodMs) / HOUR_MS) * HOUR_MS, 0);
    const amounts = this.#store.usage.sum(since);
    const byCause = (namespace: string, use: Account['use']): Record<string, number> =>
      Object.fromEntries(
        amounts
          .filter((each) => each.namespace === namespace && each.use === use)
          .map(({ cause, chipMs }) => [cause, chipMs / HOUR_MS]),
      );
    const hours = (namespace: string, use: Account['use']): number => sum(Object.values(byCause(namespace, use)));

    const names = [...new Set(amounts.map(({ namespace }) => namespace))].filter(
      (name) => name !== '' && reaches(name),
    );
    const namespaces = names.map((namespace) => {
      const running = hours(namespace, 'running');
      const starting = hours(namespace, 'starting');
      const lost = hours(namespace, 'lost');
      return {
        namespace,
        running,
        starting,
        lost,
        lostByCause: byCause(namespace, 'lost'),
        waiting: hours(namespace, 'waiting'),
        claimed: hours(namespace, 'claimed'),
        standby: hours(namespace, 'standby'),
        goodput: running + starting + lost > 0 ? running / (running + starting + lost) : null,
      };
    });
    return {
      since: timeOf(since),
      until: timeOf(now),
      namespaces,
      capacity: hours('', 'capacity'),
      unavailableByCause: byCause('', 'unavailable'),
    };
  }

  stop(): void {
    this.#cancel();
    this.#storeNow();
  }

  #storeNow(): void {
    const now = this.#clock.now();
    try {
      this.#meter.collect(now, (amounts) => this.#store.usage.add(now, amounts));
    } catch (error) {
      this.#log.warn({ reason: messageOf(error) }, 'cannot store chip usage yet');
    }
  }
}
