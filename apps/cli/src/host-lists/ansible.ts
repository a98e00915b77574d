// The ways to write an Ansible inventory: INI, YAML, and what `ansible-inventory --list` prints.
import { MusterError, parse } from '@muster/model';
import * as z from 'zod';
import { type Inventory, readYaml, unwrapped, variablesSchema } from './inventory.ts';
import type { Listing } from './listed-host.ts';

const SECTION = /^[ \t]*\[([^:\]\s[]+)(?::(\w+))?\][ \t]*(?:[#;].*)?$/m;
const WORD = /#.*|(?:[^\s"'#]|"[^"]*"|'[^']*')+|["']/g;

const names = z.array(z.preprocess(unwrapped, z.string()));
const groupSchema = z
  .strictObject({
    hosts: z.union([z.record(z.string(), variablesSchema.nullable()), names, z.string()]).nullish(),
    children: z.union([variablesSchema, names, z.string()]).nullish(),
    vars: variablesSchema.nullish(),
  })
  .nullable();
const fileSchema = z.looseObject({ _meta: z.object({ hostvars: z.record(z.string(), variablesSchema) }).optional() });

/** Fills the inventory. False if nothing in the text shows it to be one. */
export function readInventory(text: string, inventory: Inventory, listing: Listing): boolean {
  const [first = ''] = /^[ \t]*[^\s#;].*/m.exec(text) ?? [];
  const hasVariables = text.split('\n').some((line) => /\sansible_\w+=/.test(line.replace(/#.*/, '')));
  if (/^\s*(---|\{|["']?[-\w.]+["']?:(\s|$))/.test(first)) readAsYaml(text, inventory);
  else if (SECTION.test(text) || hasVariables) readAsIni(text, inventory, listing);
  else return false;
  return true;
}

function readAsIni(text: string, inventory: Inventory, listing: Listing): void {
  let [group, kind] = ['ungrouped', 'hosts'];
  for (const line of listing.linesOf(text)) {
    const section = SECTION.exec(line);
    const [first = '', ...rest] = wordsOf(line);
    if (section) {
      [, group = '', kind = 'hosts'] = section;
      if (!['hosts', 'vars', 'children'].includes(kind))
        throw new MusterError('invalid', `a section is [GROUP], [GROUP:vars] or [GROUP:children], and not ${line}`);
      inventory.group(group);
    } else if (kind === 'children') inventory.group(first).groups.add(group);
    else if (kind === 'hosts') inventory.addHosts(first, group, Object.fromEntries(rest.map(pairOf)));
    else {
      const [name, value] = pairOf(line);
      inventory.group(group).variables[name] = wordsOf(value).join(' ');
    }
  }
}

/** As a shell would split them, up to a comment. */
function wordsOf(line: string): string[] {
  const words = (line.match(WORD) ?? []).filter((word) => !word.startsWith('#'));
  return words.map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, '$1$2'));
}

function pairOf(text: string): [string, string] {
  const at = text.indexOf('=');
  if (at < 1) throw new MusterError('invalid', `"${text}" is out of place; an Ansible variable is NAME=VALUE`);
  return [text.slice(0, at).trim(), text.slice(at + 1).replace(/^(["'])(.*)\1$/, '$2')];
}

function readAsYaml(text: string, inventory: Inventory): void {
  const { _meta: meta, ...groups } = parse(fileSchema, readYaml(text) ?? {});
  if (typeof groups.plugin === 'string')
    throw new MusterError('invalid', 'a plugin finds these hosts; pipe in what "ansible-inventory --list" prints');
  const read = (name: string, value: unknown, above: unknown[]): void => {
    const { success, data: group } = groupSchema.safeParse(value);
    if (!success || (group && above.includes(value)))
      throw new MusterError('invalid', `"${name}" is not an Ansible group, which has hosts, vars and children`);
    Object.assign(inventory.group(name).variables, group?.vars);
    for (const [host, variables] of entriesOf(group?.hosts))
      inventory.addHosts(host, name, variables ?? meta?.hostvars[host] ?? {});
    for (const [child, inner] of entriesOf(group?.children)) {
      inventory.group(child).groups.add(name);
      read(child, inner, [...above, value]);
    }
  };
  for (const [name, group] of Object.entries(groups)) read(name, group, []);
}

function entriesOf<T>(members: Record<string, T> | string[] | string | null | undefined): [string, T | null][] {
  if (typeof members === 'string' || Array.isArray(members)) return [members].flat().map((name) => [name, null]);
  return Object.entries(members ?? {});
}
