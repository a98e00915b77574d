// The nodes of slurm.conf, `scontrol show nodes` and `sinfo`.
import { MusterError } from '@muster/model';
import { parseDestination } from '@muster/providers/ssh';
import { type Listing, nameFor } from './listed-host.ts';

/** A cloud node that runs is `IDLE+CLOUD` or the like. Old versions say `POWER`, and sinfo `~`, for one that is off. */
const ABSENT = /^(FUTURE|FUTR|CLOUD$)|\+POWER(ED_DOWN|ING_DOWN|ING_UP)?\b|[~%]/i;
const SINFO_HEADING = /^[ \t]*(?:[A-Z][^\sa-z=]*[ \t]+)*(NODELIST|HOSTNAMES|NODE_ADDR)(?:[ \t]+[^\sa-z=]+)*[ \t]*$/m;

/** No host has `=` in its name, so a line that starts with a setting is Slurm's. */
export function isSlurmConfig(text: string): boolean {
  return /^[ \t]*(NodeName|ClusterName|SlurmctldHost)[ \t]*=/im.test(text);
}

export function readSlurmConfig(text: string, listing: Listing): void {
  const nodes: { line: number | undefined; settings: Map<string, string> }[] = [];
  let current: Map<string, string> | undefined;
  for (const line of listing.linesOf(text)) {
    const [, included] = /^Include\s+(\S+)/i.exec(line) ?? [];
    if (included) listing.notes.set(included, `${included} is included and was not read; if it has nodes, add it too`);
    if (/^NodeName\s*=/i.test(line))
      nodes.push({ line: listing.line, settings: (current = new Map<string, string>()) });
    // These have a State of their own.
    if (/^(PartitionName|DownNodes|FrontendName)\s*=/i.test(line)) current = undefined;
    // A node's settings may go on over further lines, and end in free text. Its `Port` is slurmd's.
    const settings = line
      .replace(/#.*/, '')
      .matchAll(/(?:^|\s)(Node(?:Name|Hostname|Addr)|State)\s*=\s*"?([^\s"\\]+)/gi);
    for (const [, key = '', value = ''] of settings)
      if (value !== '(null)' && !current?.has(key.toLowerCase())) current?.set(key.toLowerCase(), value);
  }
  let defaultState: string | undefined;
  for (const { line, settings } of nodes) {
    listing.line = line;
    const pattern = settings.get('nodename');
    if (pattern === undefined) throw new MusterError('invalid', 'NodeName has no value');
    const state = settings.get('state') ?? defaultState;
    if (pattern.toUpperCase() === 'DEFAULT') defaultState = state;
    else addNodes(listing, pattern, { state, given: settings.get('nodeaddr') ?? settings.get('nodehostname') });
  }
  listing.line = undefined;
}

export function isSinfo(text: string): boolean {
  return SINFO_HEADING.test(text);
}

/** Any of sinfo's tables that has its heading. */
export function readSinfo(text: string, listing: Listing): void {
  const [heading = '', nodesColumn = ''] = SINFO_HEADING.exec(text) ?? [];
  const columns = heading.trim().split(/\s+/);
  let isInTable = false;
  for (const line of listing.linesOf(text)) {
    const cells = line.split(/\s+/);
    // A reason, which has spaces, may come before a last column.
    const isLast = columns.at(-1) === nodesColumn && cells.length > columns.length;
    const pattern = cells.at(isLast ? -1 : columns.indexOf(nodesColumn)) ?? '';
    if (line === heading.trim()) isInTable = true;
    else if (isInTable) addNodes(listing, pattern, { state: cells[columns.indexOf('STATE')] });
    // `sinfo -l` starts with the time.
    else if (!/ \d\d:\d\d:\d\d /.test(line))
      throw new MusterError('invalid', `"${line}" is out of place before sinfo's heading`);
  }
}

function addNodes(
  listing: Listing,
  pattern: string,
  { state = '', given }: { state: string | undefined; given?: string | undefined },
): void {
  const names = listing.ranges.expand(pattern);
  const wanted = [...names.entries()].filter(([, name]) => listing.admits(name));
  if (wanted.length === 0) return;
  if (ABSENT.test(state))
    return void listing.notes.set(`host ${pattern}`, `${pattern} is left out, as its state is ${state}`);
  const addresses = given === undefined ? names : listing.ranges.expand(given);
  for (const [at, name] of wanted) {
    const address = addresses[at];
    if (address === undefined) throw new MusterError('invalid', `${pattern} names more nodes than ${given}`);
    const destination = parseDestination(address);
    listing.add({ destination, name: nameFor(name, destination), labels: {} });
  }
}
