import { isIP } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import { hostNameSchema, type Labels, MusterError } from '@muster/model';
import { type Destination, formatDestination } from '@muster/providers/ssh';
import type { Limit } from './limit.ts';
import { MOST_HOSTS, Ranges, tooMany } from './ranges.ts';

export interface ListedHost {
  readonly destination: Destination;
  /** Its name in the fleet, if the list gives one. */
  readonly name: string | undefined;
  readonly labels: Labels;
  readonly keyFiles?: readonly string[];
}

/** What the reader of each format fills. */
export class Listing {
  readonly ranges = new Ranges();
  /** What the user should know before the first login, one note for each subject. */
  readonly notes = new Map<string, string>();
  /** Where the reader is, for an error. */
  line: number | undefined;
  readonly limit: Limit | undefined;
  readonly #hosts = new Map<string, ListedHost>();

  constructor(limit?: Limit) {
    this.limit = limit;
  }

  /** Whether the user wants the host that has these names and groups. */
  admits(...names: string[]): boolean {
    return this.limit?.admits(names) ?? true;
  }

  get hosts(): ListedHost[] {
    return [...this.#hosts.values()];
  }

  /** MPI and PBS repeat a host for each of its slots, or each few of them. */
  add(host: ListedHost): void {
    const key = formatDestination(host.destination);
    const first = this.#hosts.get(key) ?? host;
    const butSlots = (each: ListedHost): object => ({ ...each, labels: { ...each.labels, slots: '', max_slots: '' } });
    if (first !== host && !isDeepStrictEqual(butSlots(first), butSlots(host)))
      throw new MusterError('invalid', `${key} is listed twice, with different settings`);
    if (this.#hosts.set(key, first).size > MOST_HOSTS) throw tooMany();
  }

  /** The lines that hold more than a comment. */
  *linesOf(text: string): Generator<string> {
    for (const [index, line] of text.split('\n').entries()) {
      this.line = index + 1;
      if (/^\s*[^\s#;]/.test(line)) yield line.trim();
    }
    this.line = undefined;
  }
}

/** A host that its list calls by one name and reaches by another keeps the first. */
export function nameFor(alias: string, { host }: Destination): string | undefined {
  return alias !== host && !isIP(alias) && hostNameSchema.safeParse(alias).success ? alias : undefined;
}
