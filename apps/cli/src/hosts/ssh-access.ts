import { accessSync, constants } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { type Host, messageOf, MusterError, systemClock } from '@muster/model';
import {
  type Destination,
  KnownHosts,
  parseDestination,
  SshConfig,
  SshDialer,
  type SshOverrides,
  type SshSession,
  type SshTarget,
} from '@muster/providers/ssh';
import { configDir } from '../contexts.ts';
import { readFileAs } from '../read-text.ts';
import type { SshFlags } from './flags.ts';

/** How this user reaches machines: their SSH config, their keys, and the flags of this command. */
export class SshAccess {
  readonly #flags: SshFlags;
  readonly #config: SshConfig;
  readonly #dialer: SshDialer;

  constructor(flags: SshFlags) {
    this.#flags = flags;
    this.#config = new SshConfig({ home: homedir(), file: flags.sshConfig, agentSocket: process.env.SSH_AUTH_SOCK });
    this.#dialer = new SshDialer({ knownHosts: new KnownHosts(join(configDir(), 'known_hosts')), clock: systemClock });
    for (const file of flags.identity ?? []) {
      try {
        accessSync(file, constants.R_OK);
      } catch (cause) {
        throw new MusterError('invalid', `cannot read the key: ${messageOf(cause)}`, { cause });
      }
    }
  }

  resolve(destination: Destination, overrides?: SshOverrides): SshTarget {
    const { identity, jump } = this.#flags;
    return this.#config.resolve(destination, { jump, ...overrides, keyFiles: identity ?? overrides?.keyFiles });
  }

  connect(target: SshTarget, onRetry?: (cause: string) => void): Promise<SshSession> {
    return this.#dialer.connect(target, onRetry);
  }

  close(): void {
    this.#dialer.close();
  }
}

/** A host that was not added over SSH is looked for under its name. */
export function destinationOf({ metadata, status }: Host): Destination {
  return parseDestination(status.ssh ?? metadata.name);
}

export async function readSudoPassword(file: string | undefined): Promise<string | undefined> {
  return file === undefined ? undefined : readFileAs(file, (text) => text.split('\n')[0]);
}
