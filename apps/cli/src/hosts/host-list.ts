import { createReadStream } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { hostNameSchema, type Labels, labelsSchema, messageOf, MusterError, parse } from '@muster/model';
import { type Destination, formatDestination, parseDestination } from '@muster/providers/ssh';
import * as z from 'zod';
import { readText, UnreadableError } from '../read-text.ts';

const MOST_HOSTS = 10_000;
const RANGE = /\[(\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*)\]/;
const FORM = 'write one host a line, as [USER@]HOST[:PORT] [name=NAME] [LABEL=VALUE...]';
const settingsSchema = z.object({ name: hostNameSchema.optional(), labels: labelsSchema });

export interface ListedHost {
  readonly destination: Destination;
  /** Its name in the fleet, if the list gives one. */
  readonly name: string | undefined;
  readonly labels: Labels;
}

/** The hosts of the command line and then those of the file, each once. Nothing is returned unless all are sound. */
export async function readHostList(words: string[], file: string | undefined): Promise<ListedHost[]> {
  const hosts = new Map<string, ListedHost>();
  const add = (line: string): void => {
    for (const host of parseLine(line)) {
      const key = formatDestination(host.destination);
      if (!isDeepStrictEqual(hosts.get(key) ?? host, host))
        throw new MusterError('invalid', `${key} is listed twice, with different settings`);
      if (hosts.set(key, host).size > MOST_HOSTS) throw tooMany();
    }
  };
  words.forEach(add);
  let lineNumber: number | undefined;
  try {
    const text = file === undefined ? '' : await readText(file === '-' ? process.stdin : createReadStream(file));
    for (const [index, line] of text.split('\n').entries()) {
      lineNumber = index + 1;
      add(line);
    }
  } catch (cause) {
    const line = cause instanceof UnreadableError ? cause.line : lineNumber;
    throw new MusterError('invalid', `${file}${line === undefined ? '' : `:${line}`}: ${messageOf(cause)}`, { cause });
  }
  if (hosts.size > 0) return [...hosts.values()];
  throw new MusterError('invalid', file === undefined ? 'name some hosts, or a file with -f' : `${file} lists no host`);
}

function parseLine(line: string): ListedHost[] {
  const [word = '', ...rest] = line
    .replace(/(^|\s)#.*/s, '')
    .trim()
    .split(/\s+/);
  if (word === '') return [];
  const pairs = rest.map((pair): [string, string] => {
    const [, key, value] = /^([^=]+)=([^"']*)$/.exec(pair) ?? [];
    if (key === undefined || value === undefined)
      throw new MusterError('invalid', `"${pair}" is out of place; ${FORM}`);
    return [key, value];
  });
  const { name: given, ...others } = Object.fromEntries(pairs);
  const { name, labels } = parse(settingsSchema, { name: given, labels: others });
  const words = expand(word);
  if (name !== undefined && words.length > 1) throw new MusterError('invalid', `a range cannot share the name ${name}`);
  return words.map((each) => ({ destination: parseDestination(each), name, labels }));
}

/** `npu[01-03,07]` is npu01, npu02, npu03 and npu07. */
function expand(word: string): string[] {
  let words = [word];
  while (RANGE.test(words[0] ?? '')) {
    const numbers = numbersOf(RANGE.exec(words[0] ?? '')?.[1] ?? '');
    if (words.length * numbers.length > MOST_HOSTS) throw tooMany();
    words = words.flatMap((each) => numbers.map((number) => each.replace(RANGE, number)));
  }
  return words;
}

function numbersOf(ranges: string): string[] {
  let total = 0;
  return ranges.split(',').flatMap((range) => {
    const [first = '', last = first] = range.split('-');
    const length = Number(last) - Number(first) + 1;
    if (!(length >= 1)) throw new MusterError('invalid', `the range ${range} runs backwards`);
    if ((total += length) > MOST_HOSTS) throw tooMany();
    return Array.from({ length }, (_, index) => String(Number(first) + index).padStart(first.length, '0'));
  });
}

function tooMany(): MusterError {
  return new MusterError('invalid', `at most ${MOST_HOSTS} hosts can be added at once`);
}
