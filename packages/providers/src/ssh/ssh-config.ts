// The user's ssh reads the config, and says with -G what it makes of it. This adds only what Muster does differently.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { messageOf, MusterError, quietly } from '@muster/model';
import { type Destination, parseDestination } from './destination.ts';
import { mendedCopyOf } from './identities.ts';
import { complaintIn, optionsOf, runSsh } from './openssh.ts';

const MOST_JUMPS = 8;
/** How -G prints a jump host that is such an address. */
const BRACKETED_IPV4 = /\[([\d.]+)\]/;
const SYSTEM_CONFIG = '/etc/ssh/ssh_config';
const OWN_DEFAULTS = 'Match all\nUser root\nConnectionAttempts 3\n';
/** Settings for a person's own session, which would keep a command from running. An older ssh lacks some. */
const UNWANTED = { remotecommand: 'none', sessiontype: 'default', stdinnull: 'no', forkafterauthentication: 'no' };

/** All that it takes to reach one machine as one user. */
export interface SshTarget {
  /** For ssh: flags, and then the host as it was named. */
  readonly words: readonly string[];
  readonly host: string;
  readonly port: number;
  readonly user: string;
  readonly keyFiles: readonly string[];
  readonly hasAgent: boolean;
  /** What its key is pinned under, such as `[npu01]:2222`. */
  readonly hostKeyName: string;
  readonly attempts: number;
  readonly connectTimeoutMs: number;
  /** Where the user's own ssh shares its connection to this machine. */
  readonly controlPath: string | undefined;
  readonly jump: SshTarget | undefined;
  /** If nobody named a user, both root and the user's own name are tried. */
  readonly fallback?: SshTarget;
}

export interface SshConfigOptions {
  readonly home: string;
  /** By default `.ssh/config` in the home folder, if there is one, and then the system's. */
  readonly file?: string | undefined;
  /** The only known_hosts file that is written. */
  readonly pinFile: string;
}

/** What the command line or a provider says, which wins over the file. */
export interface SshOverrides {
  readonly keyFiles?: readonly string[] | undefined;
  readonly jump?: string | undefined;
  readonly hostKeyName?: string | undefined;
}

type Settings = ReadonlyMap<string, readonly string[]>;

/** The user's OpenSSH config. */
export class SshConfig {
  readonly #options: SshConfigOptions;
  readonly #folder: string;
  readonly #signal: AbortSignal;
  readonly #file: string;
  /** ssh goes by the account's home folder, where Muster goes by HOME. */
  readonly #account = quietly(() => userInfo());
  readonly #mendedKeys = new Map<string, string | undefined>();

  /** `folder` is private, and ssh needs no quoting of its path. */
  constructor(options: SshConfigOptions, { folder, signal }: { folder: string; signal: AbortSignal }) {
    this.#options = options;
    this.#folder = folder;
    this.#signal = signal;
    this.#file = options.file ?? join(options.home, '.ssh/config');
    const isDefault = options.file === undefined;
    const own = this.#file === 'none' || (isDefault && !existsSync(this.#file)) ? '' : readConfig(this.#file);
    const text = `${own}\nMatch all\n${isDefault ? `Include ${SYSTEM_CONFIG}\n` : ''}`;
    writeFileSync(join(folder, 'config'), text);
    writeFileSync(join(folder, 'config-with-defaults'), text + OWN_DEFAULTS);
  }

  async resolve(destination: Destination, overrides: SshOverrides = {}, depth = 0): Promise<SshTarget> {
    if (depth > MOST_JUMPS) throw new MusterError('invalid', `the jump hosts of ${destination.host} lead in a circle`);
    const { host: alias, user: User, port: Port } = destination;
    const given = optionsOf({ User, Port, HostKeyAlias: overrides.hostKeyName });
    const keys = (overrides.keyFiles ?? []).map((file) => `-oIdentityFile=${quoted(this.#mended(file) ?? file)}`);
    // -G does not tell a default from a setting, so it is also asked with our defaults after the user's lines.
    const [settings, ours] = await Promise.all([
      this.#ask('config', [...given, ...keys, '--', alias]),
      this.#ask('config-with-defaults', [...given, '--', alias]),
    ]);
    const one = (name: string, from = settings): string | undefined =>
      from.get(name)?.find((value) => value !== 'none');
    const [host, port, user] = [one('hostname') ?? alias, Number(one('port')), one('user') ?? 'root'];
    const timeoutSeconds = Number(one('connecttimeout')) || 30;
    const keyFiles = settings.get('identityfile')?.slice(keys.length) ?? [];
    const agent = settings.get('identityagent')?.[0];

    const tokens: Record<string, string> = { h: host, n: alias, p: String(port), r: user };
    const expand = (text: string): string => text.replace(/%(.)/g, (whole, key: string) => tokens[key] ?? whole);
    const hops = (overrides.jump ?? one('proxyjump') ?? '').split(',').filter((hop) => hop && hop !== 'none');
    const lastHop = hops.pop();
    const earlierHops = { keyFiles: overrides.keyFiles, jump: hops.join(',') || undefined };

    const options = optionsOf({
      ...Object.fromEntries(Object.entries(UNWANTED).filter(([name]) => settings.has(name))),
      ...this.#hostKeySettings(settings),
      ...(overrides.jump === 'none' && { ProxyJump: 'none' }),
      IdentityAgent: agent?.startsWith('/') && !existsSync(agent) ? quoted(this.#inHome(agent)) : undefined,
      ConnectTimeout: timeoutSeconds,
      ConnectionAttempts: 1,
      ServerAliveInterval: Number(one('serveraliveinterval')) || 15,
      ClearAllForwardings: 'yes',
    });
    const target: SshTarget = {
      words: [
        '-F',
        join(this.#folder, 'config'),
        ...given,
        ...keys,
        ...this.#keyFlags(keyFiles),
        ...options,
        '--',
        alias,
      ],
      host,
      port,
      user,
      keyFiles: [...(overrides.keyFiles ?? []), ...keyFiles.map((file) => this.#withHome(expand(file)))],
      hasAgent: agent === undefined ? Boolean(process.env.SSH_AUTH_SOCK) : agent !== 'none',
      hostKeyName: (one('hostkeyalias') ?? (port === 22 ? host : `[${host}]:${port}`)).toLowerCase(),
      attempts: Math.max(Number(one('connectionattempts')), Number(one('connectionattempts', ours))),
      connectTimeoutMs: timeoutSeconds * 1000,
      controlPath: one('controlpath'),
      jump:
        lastHop === undefined
          ? undefined
          : await this.resolve(parseDestination(expand(lastHop).replace(BRACKETED_IPV4, '$1')), earlierHops, depth + 1),
    };
    if (user !== this.#account?.username || user === one('user', ours)) return target;
    const root = await this.resolve({ ...destination, user: 'root' }, overrides, depth);
    // A jump host needs no root, and may ban whoever tries it.
    return depth > 0 ? { ...target, fallback: root } : { ...root, fallback: target };
  }

  async #ask(config: string, words: string[]): Promise<Settings> {
    const file = join(this.#folder, config);
    const { code, stdout, stderr } = await runSsh(['-G', '-T', '-F', file, ...words], { signal: this.#signal });
    const complaint = complaintIn(stderr).replaceAll(file, () => this.#file);
    const unknown = [...new Set(stderr.match(/(?<=Bad configuration option: )\S+/g))].join(',');
    const advice = unknown && `; if that is for another ssh, put "IgnoreUnknown ${unknown}" at the top of the config`;
    if (code !== 0) throw new MusterError('invalid', `ssh cannot use its config: ${complaint}${advice}`);
    const settings = new Map<string, string[]>();
    for (const [, name = '', value = ''] of stdout.matchAll(/^(\w+) (.*)$/gm))
      settings.set(name, [...(settings.get(name) ?? []), value]);
    return settings;
  }

  /** ssh adds a new key to the first file, and takes a key that any of them has. */
  #hostKeySettings(settings: Settings): Record<string, string | undefined> {
    const listed = (settings.get('userknownhostsfile')?.[0] ?? '').split(/ (?=[/~])/).filter((file) => file !== 'none');
    const files = new Set([this.#options.pinFile, ...listed.flatMap((file) => [this.#inHome(file), file])]);
    return {
      UserKnownHostsFile: [...files].map(quoted).join(' '),
      StrictHostKeyChecking: settings.get('stricthostkeychecking')?.[0] === 'ask' ? 'accept-new' : undefined,
      UpdateHostKeys: 'no',
      HashKnownHosts: 'no',
    };
  }

  /** Flags for those of the config's keys that ssh would not find or not take. They may still hold its % tokens. */
  #keyFlags(keyFiles: readonly string[]): string[] {
    const paths = keyFiles.map((file) => this.#mended(this.#withHome(file)) ?? this.#withHome(file));
    const isAsSshHasIt = (file: string, at: number): boolean =>
      paths[at] === this.#withHome(file, this.#account?.homedir);
    return keyFiles.every(isAsSshHasIt) ? [] : paths.map((path) => `-oIdentityFile=${JSON.stringify(path)}`);
  }

  #mended(file: string): string | undefined {
    if (!this.#mendedKeys.has(file)) this.#mendedKeys.set(file, mendedCopyOf(file, this.#folder));
    return this.#mendedKeys.get(file);
  }

  #withHome(path: string, home = this.#options.home): string {
    return path.replace(/^(~|%d)(?=\/)/, () => home);
  }

  /** The same for a path in which -G has already put the account's home folder. */
  #inHome(path: string): string {
    const { home } = this.#options;
    const accountHome = this.#account?.homedir ?? home;
    return path.startsWith(`${accountHome}/`) ? home + path.slice(accountHome.length) : this.#withHome(path);
  }
}

/** Without a byte order mark, which ssh would take for part of a keyword. */
function readConfig(file: string): string {
  try {
    return new TextDecoder().decode(readFileSync(file));
  } catch (cause) {
    throw new MusterError('invalid', `cannot read the SSH config ${file}: ${messageOf(cause)}`, { cause });
  }
}

/** A path as the value of a setting. */
function quoted(path: string): string {
  return JSON.stringify(path.replaceAll('%', '%%'));
}
