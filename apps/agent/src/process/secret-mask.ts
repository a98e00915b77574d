import type { Assignment, PodOrder } from '@muster/model';

/** Anything shorter occurs by chance, and its mask would give it away. */
const SHORTEST_BYTES = 4;
const STAR = 0x2a;
const LINE_FEED = 0x0a;

/** What is known of the output on either side of some bytes. */
export interface Edges {
  /** What came before them is lost, and may have been the start of a secret. */
  cutBefore: boolean;
  /** More may follow. */
  open: boolean;
}

/** Hides secrets' values in output. Each byte becomes a star, so that offsets and lines stay as they are. */
export class SecretMask {
  /** How far from a byte the secret that covers it can reach. */
  readonly reach: number = 0;
  readonly #byFirstByte: Buffer[][] = Array.from({ length: 256 }, () => []);

  /** Null for a pod without secrets. A spare may have been given a newer value with its rank. */
  static of({ secretNames = [], env }: PodOrder, assignment: Assignment | null): SecretMask | null {
    const values = secretNames.flatMap((name) => [env[name] ?? [], assignment?.env[name] ?? []].flat());
    return values.length > 0 ? new SecretMask(values) : null;
  }

  constructor(values: string[]) {
    for (const form of new Set(values.flatMap(formsOf))) {
      const bytes = Buffer.from(form);
      if (bytes.length < SHORTEST_BYTES) continue;
      this.#byFirstByte[bytes.readUInt8(0)]?.push(bytes);
      this.reach = Math.max(this.reach, bytes.length);
    }
  }

  /** A masked copy. With an open end, it stops short of what may turn out to be a secret. */
  apply(bytes: Buffer, { cutBefore, open }: Edges): Buffer {
    const masked = Buffer.from(bytes);
    let hiddenUntil = 0;
    const hide = (from: number, until: number): void => {
      for (let at = Math.max(from, hiddenUntil); at < until; at++) if (masked[at] !== LINE_FEED) masked[at] = STAR;
      hiddenUntil = Math.max(hiddenUntil, until);
    };
    if (cutBefore) hide(0, this.#longestRemainder(bytes));
    for (let at = 0; at < bytes.length; at++) {
      for (const secret of this.#byFirstByte[bytes[at] ?? 0] ?? []) {
        const length = commonLength(bytes, at, secret, 0);
        const isCutShort = length < secret.length && at + length === bytes.length;
        if (isCutShort && open) return masked.subarray(0, at);
        if (length === secret.length || (isCutShort && length >= SHORTEST_BYTES)) hide(at, at + length);
      }
    }
    return masked;
  }

  /** How many of the first bytes are the end of a secret. */
  #longestRemainder(bytes: Buffer): number {
    let longest = 0;
    for (const secret of this.#byFirstByte.flat()) {
      for (let from = 1; secret.length - from > Math.max(longest, SHORTEST_BYTES - 1); from++) {
        if (commonLength(bytes, 0, secret, from) === secret.length - from) longest = secret.length - from;
      }
    }
    return longest;
  }
}

/** Each line counts alone, since loggers put a prefix before it, and so do the usual ways of quoting it. */
function formsOf(value: string): string[] {
  const parts = [value.trim(), ...value.split(/[\r\n]+/).map((line) => line.trim())];
  return parts.flatMap((part) => [
    part,
    JSON.stringify(part).slice(1, -1),
    // A shell's `set -x`, then bash's `export -p` and dash's.
    part.replaceAll("'", String.raw`'\''`),
    part.replaceAll(/["$`\\]/g, String.raw`\$&`),
    part.replaceAll(/'+/g, `'"$&"'`),
    // Python's repr and bash's $'...', within single quotes and within double ones.
    withEscapes(part).replaceAll("'", String.raw`\'`),
    withEscapes(part),
  ]);
}

function withEscapes(text: string): string {
  return text.replaceAll(/[\\\t\r\n]/g, (character) => JSON.stringify(character).slice(1, -1));
}

function commonLength(a: Buffer, aFrom: number, b: Buffer, bFrom: number): number {
  const most = Math.min(a.length - aFrom, b.length - bFrom);
  let length = 0;
  while (length < most && a[aFrom + length] === b[bFrom + length]) length++;
  return length;
}
