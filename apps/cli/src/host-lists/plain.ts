// One host or pattern a line: Muster's own list, Slurm's node lists, and the host files of MPI, PBS and DeepSpeed.
import { hostNameSchema, labelsSchema, MusterError, parse } from '@muster/model';
import { parseDestination, parsePort } from '@muster/providers/ssh';
import * as z from 'zod';
import type { Listing } from './listed-host.ts';

const FORM = 'write one host a line, as [USER@]HOST[:PORT] [name=NAME] [LABEL=VALUE...]';
const settingsSchema = z.object({ name: hostNameSchema.optional(), labels: labelsSchema });

export function readPlain(text: string, listing: Listing): void {
  for (const line of listing.linesOf(text)) readLine(line, listing);
}

export function readLine(line: string, listing: Listing): void {
  const [word = '', ...rest] = line
    .replace(/(^|\s)#.*/s, '')
    .trim()
    .split(/\s+/)
    .join(' ')
    .replace(/(?<=slots) ?= ?/g, '=')
    .split(' ');
  if (word === '') return;
  const words = listing.ranges.expand(word);
  for (const each of words) checkPort(each, listing);
  const pairs = rest.map((pair): [string, string] => {
    const [, key, value] = /^([^=]+)=([^"']*)$/.exec(pair) ?? [];
    if (key === undefined || value === undefined)
      throw new MusterError('invalid', `"${pair}" is out of place; ${FORM}`);
    return [key, value];
  });
  const { name: given, ...others } = Object.fromEntries(pairs);
  // Beside `slots`, these are Open MPI's words for how to log in.
  const { port, username, ...butLogin } = others;
  const isOpenMpi = 'slots' in others;
  const { name, labels } = parse(settingsSchema, { name: given, labels: isOpenMpi ? butLogin : others });
  if (name !== undefined && words.length > 1) throw new MusterError('invalid', `a range cannot share the name ${name}`);
  for (const each of words) {
    const destination = parseDestination(isOpenMpi && username && !each.includes('@') ? `${username}@${each}` : each);
    const login = isOpenMpi && port !== undefined ? { port: destination.port ?? parsePort(port, each) } : {};
    listing.add({ destination: { ...destination, ...login }, name, labels });
  }
}

/** In the files of MPICH and Intel MPI, `host:8` counts processes. A file with a likely count is refused. */
function checkPort(word: string, listing: Listing): void {
  const [, user, host, digits, adapter] = /^([-\w.@]+@)?([-\w.]+):(\d+)(:[a-z][-\w]*)?$/.exec(word) ?? [];
  const number = Number(digits);
  if (host === undefined || number === 22 || number >= 1024) return;
  const doubt = `":${digits}" in "${word}" is read as an SSH port, but in an MPI host file it counts slots`;
  const advice = `for slots, drop them with: cut -d: -f1 FILE | muster host add -f -; for a port, write ssh://${host}:${digits}`;
  const isLikelyCount = number < 22 || (number % 4 === 0 && number <= 512) || adapter !== undefined;
  if (isLikelyCount && user === undefined && listing.line !== undefined)
    throw new MusterError('invalid', `${doubt}; ${advice}`);
  if (!listing.notes.has('port')) listing.notes.set('port', doubt);
}
