// One host or pattern a line: Muster's own list, Slurm's node lists, and the host files of MPI, PBS and DeepSpeed.
import { hostNameSchema, labelsSchema, MusterError, parse } from '@muster/model';
import { parseDestination, parsePort } from '@muster/providers/ssh';
import * as z from 'zod';
import type { ListedHost, Listing } from './listed-host.ts';

const FORM = 'write one host a line, as [USER@]HOST[:PORT] [name=NAME] [LABEL=VALUE...]';
const MPI_USER = /^user[-_]?name$/;
const MPI_SLOTS = /^(slots|(slots|cpu|count)[-_]max|max[-_](slots|cpu|count))$/;
const settingsSchema = z.object({ name: hostNameSchema.optional(), labels: labelsSchema });

export function hostsOfLine(line: string, listing: Listing): ListedHost[] {
  const [word = '', ...rest] = line
    .replace(/(^|\s)#.*/s, '')
    .trim()
    .split(/\s+/)
    .join(' ')
    .replace(/(?<=slots|user.?name) ?= ?| = /g, '=')
    .split(' ');
  if (word === '') return [];
  const words = listing.ranges.expand(word);
  for (const each of words) checkPort(each, listing);
  const pairs = rest.map((pair): [string, string] => {
    const [, key, value] = /^([^=]+)=([^"']*)$/.exec(pair) ?? [];
    if (key === undefined || value === undefined)
      throw new MusterError('invalid', `"${pair}" is out of place; ${FORM}`);
    return [key, value];
  });
  const { name: given, ...others } = Object.fromEntries(pairs);
  // `user` and `port` could be labels, so they say how to log in only beside a word that is Open MPI's alone.
  const keys = Object.keys(others);
  const isOpenMpi = keys.some((key) => MPI_SLOTS.test(key) || MPI_USER.test(key));
  const isUser = (key: string): boolean => isOpenMpi && (key === 'user' || MPI_USER.test(key));
  const user = pairs.findLast(([key]) => isUser(key))?.[1];
  const port = isOpenMpi ? others.port : undefined;
  const butLogin = Object.entries(others).filter(([key]) => !isUser(key) && !(isOpenMpi && key === 'port'));
  const { name, labels } = parse(settingsSchema, { name: given, labels: Object.fromEntries(butLogin) });
  if (name !== undefined && words.length > 1) throw new MusterError('invalid', `a range cannot share the name ${name}`);
  if ('user' in labels || 'port' in labels)
    listing.notes.set('login', 'user= and port= are labels here; to log in with them, write USER@HOST:PORT');
  return words.map((each) => {
    const destination = parseDestination(user && !each.includes('@') ? `${user}@${each}` : each);
    const login = port === undefined ? {} : { port: destination.port ?? parsePort(port, each) };
    return { destination: { ...destination, ...login }, name, labels };
  });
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
