import { type Touched, touchedResources } from '@muster/api';
import type { Commit, Engine } from '@muster/engine';

const ENTRIES_KEPT = 100_000;
/** How long after it has left a watcher can still resume. */
export const RESUMABLE_FOR_MS = 120_000;
/** Old commits are dropped many at a time. */
const OVERDUE_MS = 10_000;

/** Which resources the latest commits touched. It holds no copies, so it costs the same however many watch. */
export class ChangeLog {
  readonly #engine: Engine;
  #commits: { revision: number; at: number; touched: Touched[] }[] = [];
  #entries = 0;
  /** Every commit after this one is known. */
  #floor: number;

  constructor(engine: Engine) {
    this.#engine = engine;
    this.#floor = engine.revision;
  }

  record({ revision, changes }: Commit): void {
    const touched = touchedResources(this.#engine.fleet, changes);
    const now = performance.now();
    this.#commits.push({ revision, at: now, touched });
    this.#entries += touched.length + 1;
    const oldestAgeMs = now - (this.#commits[0]?.at ?? now);
    if (this.#entries <= ENTRIES_KEPT && oldestAgeMs <= RESUMABLE_FOR_MS + OVERDUE_MS) return;
    let dropped = 0;
    for (const old of this.#commits.slice(0, -1)) {
      if (this.#entries <= ENTRIES_KEPT / 2 && now - old.at <= RESUMABLE_FOR_MS) break;
      this.#entries -= old.touched.length + 1;
      this.#floor = old.revision;
      dropped++;
    }
    this.#commits.splice(0, dropped);
  }

  /** For a commit that is not recorded. */
  forget(): void {
    this.#commits = [];
    this.#entries = 0;
    this.#floor = this.#engine.revision;
  }

  /** Each resource once; undefined when the log does not reach back that far. */
  since(revision: number): Touched[] | undefined {
    if (revision < this.#floor || revision > this.#engine.revision) return undefined;
    const latest = new Map<string, Touched>();
    for (const { touched } of this.#commits.slice(revision - this.#floor)) {
      for (const each of touched) {
        const { kind, namespace, name } = each.reference;
        latest.set(`${kind}/${namespace}/${name}`, each);
      }
    }
    return [...latest.values()];
  }
}
