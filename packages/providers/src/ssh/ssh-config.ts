import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { messageOf, MusterError } from '@muster/model';
import Config, { glob, LineType } from 'ssh-config';
import { type Destination, parseDestination, parsePort } from './destination.ts';

const DEFAULT_KEYS = ['id_ed25519', 'id_ecdsa', 'id_rsa'];
const DEEPEST_NESTING = 8;

/** All that it takes to reach one machine. */
export interface SshTarget {
  readonly host: string;
  readonly port: number;
  readonly user: string;
  /** Those that do not exist are passed over. */
  readonly keyFiles: readonly string[];
  readonly agentSocket: string | undefined;
  /** What its key is pinned under, such as `[npu01]:2222`. */
  readonly hostKeyName: string;
  readonly knownHostsFiles: readonly string[];
  readonly acceptsNewHostKey: boolean;
  readonly attempts: number;
  readonly connectTimeoutMs: number;
  readonly jump: SshTarget | undefined;
  readonly proxyCommand: string | undefined;
}

export interface SshConfigOptions {
  readonly home: string;
  /** By default `.ssh/config` in the home folder, if there is one. */
  readonly file?: string | undefined;
  readonly agentSocket?: string | undefined;
}

/** What the command line or a provider says, which wins over the file. */
export interface SshOverrides {
  readonly keyFiles?: readonly string[] | undefined;
  readonly jump?: string | undefined;
  readonly hostKeyName?: string | undefined;
}

/** The user's OpenSSH config. */
export class SshConfig {
  readonly #options: SshConfigOptions;
  readonly #config: Config;

  constructor(options: SshConfigOptions) {
    this.#options = options;
    const { file = join(options.home, '.ssh/config') } = options;
    this.#config = options.file === undefined && !existsSync(file) ? new Config() : this.#read(file, 0);
  }

  resolve(destination: Destination, overrides: SshOverrides = {}, depth = 0): SshTarget {
    const { home, agentSocket } = this.#options;
    const alias = destination.host;
    if (depth > DEEPEST_NESTING) throw new MusterError('invalid', `the jump hosts of ${alias} lead in a circle`);
    const query = { Host: alias, ...(destination.user !== undefined && { User: destination.user }) };
    const found = this.#config.compute(query, { ignoreCase: true });
    const all = (name: string): string[] => [found[name] ?? []].flat().filter((value) => value !== 'none');
    const one = (name: string): string | undefined => all(name)[0];

    const host = one('hostname')?.replaceAll('%h', alias) ?? alias;
    const port = destination.port ?? parsePort(one('port') ?? '22', alias);
    const user = one('user') ?? 'root';
    const tokens: Record<string, string> = { h: host, p: String(port), r: user, n: alias, d: home, '%': '%' };
    const expand = (text: string): string =>
      text.replace(/%(.)/g, (whole, key: string) => (key === 'u' ? userInfo().username : (tokens[key] ?? whole)));
    const path = (text: string): string => this.#withHome(expand(text));
    const paths = (name: string, defaults: string[]): string[] =>
      found[name] ? all(name).map(path) : defaults.map((file) => join(home, '.ssh', file));

    const hops = (overrides.jump ?? all('proxyjump').join(',')).split(',').filter(Boolean);
    const lastHop = hops.pop();
    const earlierHops = { keyFiles: overrides.keyFiles, jump: hops.join(',') || undefined };
    const agent = one('identityagent')?.replace(/^\$?SSH_AUTH_SOCK$/, agentSocket ?? '');
    const proxyCommand = one('proxycommand');
    return {
      host,
      port,
      user,
      keyFiles: [...(overrides.keyFiles ?? []), ...paths('identityfile', overrides.keyFiles ? [] : DEFAULT_KEYS)],
      agentSocket: found.identityagent ? (agent ? path(agent) : undefined) : agentSocket,
      hostKeyName: (
        overrides.hostKeyName ??
        one('hostkeyalias') ??
        (port === 22 ? host : `[${host}]:${port}`)
      ).toLowerCase(),
      knownHostsFiles: paths('userknownhostsfile', ['known_hosts']),
      acceptsNewHostKey: one('stricthostkeychecking')?.toLowerCase() !== 'yes',
      attempts: Number(one('connectionattempts')) || 3,
      connectTimeoutMs: (Number(one('connecttimeout')) || 30) * 1000,
      jump: lastHop === undefined ? undefined : this.resolve(parseDestination(lastHop), earlierHops, depth + 1),
      proxyCommand: proxyCommand && expand(proxyCommand),
    };
  }

  #withHome(path: string): string {
    return path.replace(/^~(?=\/)/, () => this.#options.home);
  }

  #read(file: string, depth: number): Config {
    try {
      if (depth > DEEPEST_NESTING) throw new Error('its Include lines lead in a circle');
      return this.#withIncludes(Config.parse(new TextDecoder().decode(readFileSync(file))), depth);
    } catch (cause) {
      if (cause instanceof MusterError) throw cause;
      // That is how the parser meets a bare `Host`.
      const why = cause instanceof TypeError ? 'a keyword has no value' : messageOf(cause);
      throw new MusterError('invalid', `cannot read the SSH config ${file}: ${why}`, { cause });
    }
  }

  /** The parser leaves Include to its caller, and knows no sections within sections, so those follow their parent. */
  #withIncludes(config: Config, depth: number): Config {
    const result = new Config();
    for (const line of config) {
      if ('config' in line) {
        const inner = [...this.#withIncludes(line.config, depth)];
        const own = new Config();
        own.push(...inner.filter((each) => !('config' in each)));
        result.push({ ...line, config: own }, ...inner.filter((each) => 'config' in each));
      } else if (line.type === LineType.DIRECTIVE && line.param.toLowerCase() === 'include') {
        const patterns = typeof line.value === 'string' ? line.value.split(/\s+/) : line.value.map(({ val }) => val);
        for (const file of patterns.flatMap((each) => this.#matching(each)))
          result.push(...this.#read(file, depth + 1));
      } else result.push(line);
    }
    return result;
  }

  #matching(pattern: string): string[] {
    const path = resolve(this.#options.home, '.ssh', this.#withHome(pattern));
    const names = existsSync(dirname(path)) ? readdirSync(dirname(path)).sort() : [];
    return names.filter((name) => glob([basename(path)], name)).map((name) => join(dirname(path), name));
  }
}
