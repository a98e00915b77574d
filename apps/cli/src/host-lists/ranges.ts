// Patterns that stand for many hosts: Slurm's `a[01-04,07],b[1-2]` and Ansible's `a[01:04]`, `a[0:8:2]` and `a[b:d]`.
import { MusterError } from '@muster/model';

export const MOST_HOSTS = 10_000;
/** An inventory may name each host in several groups. */
const MOST_MENTIONS = 20 * MOST_HOSTS;
const LONGEST_NAME = 320;
const RANGE = /\[([\d,-]+|(?:\d*:\d+|[a-z]:[a-z]|[A-Z]:[A-Z])(?::\d+)?)\]/;

/** Expands the patterns of one list, and bounds the work that they make together. */
export class Ranges {
  #mentions = 0;

  expand(patterns: string): string[] {
    const names: string[] = [];
    for (const [pattern] of patterns.matchAll(/(?:\[[^[\]]*\]|[^,])+/g)) {
      let some = [''];
      // Text and ranges alternate.
      for (const [at, part] of pattern.split(RANGE).entries()) {
        const endings = at % 2 === 0 ? [part] : valuesOf(part);
        if (names.length + some.length * endings.length > MOST_HOSTS) throw tooMany();
        if (`${some[0]}${endings[0]}`.length > LONGEST_NAME)
          throw new MusterError('invalid', `"${pattern.slice(0, 40)}..." is too long for a host`);
        some = some.flatMap((start) => endings.map((ending) => start + ending));
      }
      names.push(...some);
    }
    if (names.length > 1 && (this.#mentions += names.length) > MOST_MENTIONS) throw tooMany();
    return names;
  }
}

function valuesOf(ranges: string): string[] {
  const values: string[] = [];
  for (const range of ranges.split(',')) {
    const [, start, last = start, step = '1'] = /^(\w*(?=:)|\d+)(?:[-:](\w+)(?::(\d+))?)?$/.exec(range) ?? [];
    if (start === undefined || last === undefined || Number(step) === 0)
      throw new MusterError('invalid', `[${ranges.slice(0, 40)}] is not a range; write it as [01-04,07] or [01:04]`);
    const isLetters = /[a-z]/i.test(last);
    const [from, to] = [start, last].map((end) => BigInt(isLetters ? end.charCodeAt(0) : end.slice(0, LONGEST_NAME)));
    if (from === undefined || to === undefined || to < from)
      throw new MusterError('invalid', `the range ${range} runs backwards`);
    for (let value = from; value <= to; value += BigInt(step)) {
      const text = isLetters ? String.fromCharCode(Number(value)) : String(value).padStart(start.length, '0');
      if (values.push(text) > MOST_HOSTS) throw tooMany();
    }
  }
  return values;
}

export function tooMany(): MusterError {
  return new MusterError('invalid', `at most ${MOST_HOSTS} hosts can be added at once`);
}
