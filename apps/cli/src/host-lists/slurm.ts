// The nodes of slurm.conf, and of `scontrol show nodes`.
import { MusterError } from '@muster/model';
import { parseDestination } from '@muster/providers/ssh';
import { type Listing, nameFor } from './listed-host.ts';

/** No host has `=` in its name, so a line that starts with a setting is Slurm's. */
export function isSlurmConfig(text: string): boolean {
  return /^[ \t]*(NodeName|ClusterName|SlurmctldHost)[ \t]*=/im.test(text);
}

export function readSlurmConfig(text: string, listing: Listing): void {
  const nodes: { line: number | undefined; settings: Map<string, string> }[] = [];
  for (const line of listing.linesOf(text)) {
    const [, included] = /^Include\s+(\S+)/i.exec(line) ?? [];
    if (included) listing.notes.set(included, `${included} is included and was not read; if it has nodes, add it too`);
    if (/^NodeName\s*=/i.test(line)) nodes.push({ line: listing.line, settings: new Map() });
    // A node's settings may go on over further lines. Its `Port` is slurmd's.
    const settings = line.replace(/#.*/, '').matchAll(/(?:^|\s)(Node(?:Name|Hostname|Addr))\s*=\s*"?([^\s"\\]+)/gi);
    for (const [, key = '', value = ''] of settings) nodes.at(-1)?.settings.set(key.toLowerCase(), value);
  }
  for (const { line, settings } of nodes) {
    listing.line = line;
    const pattern = settings.get('nodename');
    if (pattern === undefined) throw new MusterError('invalid', 'NodeName has no value');
    if (pattern.toUpperCase() === 'DEFAULT') continue;
    const names = listing.ranges.expand(pattern);
    const given = settings.get('nodeaddr') ?? settings.get('nodehostname');
    const addresses = given === undefined ? names : listing.ranges.expand(given);
    for (const [at, name] of names.entries()) {
      const address = addresses[at];
      if (address === undefined) throw new MusterError('invalid', `${pattern} names more nodes than ${given}`);
      const destination = parseDestination(address);
      listing.add({ destination, name: nameFor(name, destination), labels: {} });
    }
  }
}
