// What an Ansible inventory says, however it was written: groups, hosts, and whose variables win.
import { existsSync, readdirSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { extname, join } from 'node:path';
import { MusterError } from '@muster/model';
import { formatDestination, parseDestination, parsePort } from '@muster/providers/ssh';
import { parse as parseYaml } from 'yaml';
import * as z from 'zod';
import { readFileAs } from '../read-text.ts';
import { type ListedHost, type Listing, nameFor } from './listed-host.ts';
import { MOST_HOSTS, tooMany } from './ranges.ts';

const OVER_SSH = /^(ansible\.\w+\.)?(ssh|smart|paramiko|paramiko_ssh|libssh)$/;
const ENDINGS = ['', '.yml', '.yaml', '.json'];
const DEEPEST_NESTING = 32;

export const variablesSchema = z.record(z.string(), z.unknown());
type Variables = z.infer<typeof variablesSchema>;

/** A group or a host. */
interface Member {
  readonly variables: Variables;
  readonly groups: Set<string>;
}

/** As Ansible takes it: with merge keys, repeated keys and tags of its own. */
export function readYaml(text: string): unknown {
  try {
    return parseYaml(text, { merge: true, stringKeys: true, uniqueKeys: false, logLevel: 'error' });
  } catch (cause) {
    throw new MusterError(
      'invalid',
      `it is not YAML: ${String(cause)
        .split('\n')[0]
        ?.replace(/^\w+: |:$/g, '')}`,
    );
  }
}

/** `ansible-inventory --list` wraps a secret, and text that is no template. */
export function unwrapped(value: unknown): unknown {
  const isWrapper = ([key]: [string, unknown]): boolean => /^__ansible_(unsafe|vault)$/.test(key);
  return (value instanceof Object ? Object.entries(value).find(isWrapper)?.[1] : undefined) ?? value;
}

export class Inventory {
  readonly #listing: Listing;
  readonly #hosts = new Map<string, Member>();
  readonly #groups = new Map<string, Member>();
  readonly #depths = new Map([['all', 0]]);
  readonly #saved = new Map<string, Variables>();
  readonly #folder: string | undefined;

  /** `folder` is the inventory's, which may hold group_vars and host_vars. */
  constructor(listing: Listing, folder: string | undefined) {
    this.#listing = listing;
    const hasVariables =
      folder !== undefined && ['group_vars', 'host_vars'].some((kind) => existsSync(join(folder, kind)));
    this.#folder = hasVariables ? folder : undefined;
  }

  group(name: string): Member {
    return memberOf(this.#groups, name);
  }

  addHosts(pattern: string, group: string, variables: Variables): void {
    for (const word of this.#listing.ranges.expand(pattern)) {
      const [, bracketed, bare, port] = /^(?:\[(.*)\]|([^:]*)):(\d+)$/.exec(word) ?? [];
      const name = bracketed ?? bare ?? word;
      // Only its first mention gives a host a port in this way.
      const withPort = port !== undefined && !this.#hosts.has(name) && { ansible_port: port };
      const host = memberOf(this.#hosts, name);
      Object.assign(host.variables, withPort, variables);
      host.groups.add(group);
      if (this.#hosts.size > MOST_HOSTS) throw tooMany();
    }
  }

  async list(): Promise<void> {
    this.#listing.limit?.noteGroups([...new Set(['all', 'ungrouped', ...this.#groups.keys()])]);
    for (const [alias, host] of this.#hosts) {
      if (this.#listing.admits(alias, ...this.#groupsOf(host))) this.#add(alias, await this.#layersOf(alias, host));
    }
  }

  /** A plain list is also an inventory with no group, so the variables beside it give what its line does not. */
  async listPlain(host: ListedHost): Promise<void> {
    const { host: alias, user, port } = host.destination;
    if (!this.#listing.admits(alias, host.name ?? alias, 'ungrouped')) return;
    if (this.#folder === undefined) return this.#listing.add(host);
    this.#listing.notes.set('variables', "Ansible's group_vars and host_vars beside the list are used for its logins");
    const layers = await this.#layersOf(alias, { variables: {}, groups: new Set() });
    this.#add(
      alias,
      [...layers, { ...(user && { ansible_ssh_user: user }), ...(port && { ansible_ssh_port: port }) }],
      host,
    );
  }

  /** Weakest first. */
  async #layersOf(alias: string, host: Member): Promise<Variables[]> {
    const groups = this.#groupsOf(host);
    for (const name of groups)
      this.#saved.set(name, this.#saved.get(name) ?? (await savedVariables(this.#folder, 'group_vars', name)));
    return [
      ...groups.map((name) => this.group(name).variables),
      ...groups.map((name) => this.#saved.get(name) ?? {}),
      host.variables,
      await savedVariables(this.#folder, 'host_vars', alias),
    ];
  }

  #add(alias: string, layers: Variables[], own?: ListedHost): void {
    const { notes } = this.#listing;
    const textOf = (name: string): string | undefined => {
      const value =
        name === 'inventory_hostname'
          ? alias
          : unwrapped(layers.findLast((layer) => Object.hasOwn(layer, name))?.[name]);
      return typeof value === 'string' || typeof value === 'number' ? String(value) : undefined;
    };
    /** Of several spellings, the first that is set. It may name other variables, but nothing is computed. */
    const setting = (...names: string[]): string | undefined => {
      const name = names.find((each) => textOf(each));
      const text =
        name && textOf(name)?.replace(/\{\{ *(\w+) *\}\}/g, (whole, other: string) => textOf(other) ?? whole);
      if (!/\{[{%]|^\$ANSIBLE_VAULT/.test(text ?? '')) return text;
      throw new MusterError(
        'invalid',
        `${name} of ${alias} is a template or a secret, which only Ansible can work out`,
      );
    };
    const connection = setting('ansible_connection') ?? 'ssh';
    if (!OVER_SSH.test(connection))
      return void notes.set(`host ${alias}`, `${alias} is left out, as its ansible_connection is ${connection}`);
    for (const name of ['ansible_ssh_common_args', 'ansible_ssh_extra_args', 'ansible_ssh_args']) {
      if (textOf(name))
        notes.set(name, `${name} is not used; give jump hosts with -J, and the rest in your SSH config`);
    }
    const port = setting('ansible_ssh_port', 'ansible_port');
    const address = parseDestination(setting('ansible_ssh_host', 'ansible_host') ?? alias);
    const destination = parseDestination(
      formatDestination({
        host: address.host,
        user: address.user ?? setting('ansible_ssh_user', 'ansible_user'),
        port: port === undefined ? address.port : parsePort(port, alias),
      }),
    );
    const key = setting('ansible_ssh_private_key_file', 'ansible_private_key_file')?.replace(/^~(?=\/)/, homedir);
    this.#listing.add({
      destination,
      name: own?.name ?? nameFor(alias, destination),
      labels: own?.labels ?? {},
      ...(key && { keyFiles: [key] }),
    });
  }

  /** Weakest first: a child wins over its parent, and then the higher priority or the later name. */
  #groupsOf(host: Member): string[] {
    const own = [...host.groups].filter((name) => name !== 'all' && name !== 'ungrouped');
    const names = new Set(['all', ...(own.length > 0 ? own : ['ungrouped'])]);
    for (const name of names) for (const parent of this.group(name).groups) names.add(parent);
    const priority = (name: string): number => Number(this.group(name).variables.ansible_group_priority ?? 1);
    return [...names].sort((a, b) => this.#depth(a) - this.#depth(b) || priority(a) - priority(b) || (a < b ? -1 : 1));
  }

  #depth(name: string, below = 0): number {
    if (below > DEEPEST_NESTING) throw new MusterError('invalid', `the group ${name} is among its own children`);
    const depth =
      this.#depths.get(name) ??
      1 + Math.max(0, ...[...this.group(name).groups].map((parent) => this.#depth(parent, below + 1)));
    this.#depths.set(name, depth);
    return depth;
  }
}

function memberOf(members: Map<string, Member>, name: string): Member {
  const member = members.get(name) ?? { variables: {}, groups: new Set() };
  members.set(name, member);
  return member;
}

/** From a file or a folder of that name. A vault is one long string, and so gives none. */
async function savedVariables(folder: string | undefined, kind: string, name: string): Promise<Variables> {
  if (folder === undefined || name.includes('/')) return {};
  const path = ENDINGS.map((ending) => join(folder, kind, name + ending)).find((each) => existsSync(each));
  if (path === undefined) return {};
  const inside = (): string[] =>
    readdirSync(path, { recursive: true, encoding: 'utf8' })
      .filter((file) => ENDINGS.includes(extname(file)) && !/(^|\/)\.|~$/.test(file))
      .map((file) => join(path, file));
  const variables: Variables = {};
  for (const file of statSync(path).isDirectory() ? inside().sort() : [path]) {
    if (statSync(file).isFile())
      Object.assign(variables, variablesSchema.safeParse(await readFileAs(file, readYaml)).data);
  }
  return variables;
}
