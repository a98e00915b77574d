import { accessSync, constants } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { type Host, systemClock } from '@muster/model';
import {
  type Destination,
  KnownHosts,
  parseDestination,
  SshConfig,
  SshDialer,
  type SshOverrides,
  type SshTarget,
} from '@muster/providers/ssh';
import { orInvalid } from '@muster/service';
import { configDir } from '../contexts.ts';
import type { SshFlags } from './flags.ts';

/** How this user reaches machines: their SSH config, their keys, and the flags of this command. */
export class SshAccess extends SshDialer {
  readonly #flags: SshFlags;
  readonly #config: SshConfig;

  constructor(flags: SshFlags) {
    super({ knownHosts: new KnownHosts(join(configDir(), 'known_hosts')), clock: systemClock });
    this.#flags = flags;
    this.#config = new SshConfig({ home: homedir(), file: flags.sshConfig, agentSocket: process.env.SSH_AUTH_SOCK });
    for (const file of flags.identity ?? []) orInvalid('cannot read the key', () => accessSync(file, constants.R_OK));
  }

  resolve(destination: Destination, overrides?: SshOverrides): SshTarget {
    const { identity, jump } = this.#flags;
    return this.#config.resolve(destination, { jump, ...overrides, keyFiles: identity ?? overrides?.keyFiles });
  }
}

/** A host that was not added over SSH is looked for under its name. */
export function destinationOf({ metadata, status }: Host): Destination {
  return parseDestination(status.ssh ?? metadata.name);
}
