import { accessSync, constants } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { type Host, systemClock } from '@muster/model';
import {
  type Destination,
  type DialerOptions,
  parseDestination,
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

  /** `withPrompts` clears the terminal for ssh's questions. */
  constructor(flags: SshFlags, withPrompts: DialerOptions['withPrompts'] = (logIn) => logIn()) {
    const canAsk =
      (process.stdin.isTTY && process.stderr.isTTY) || Boolean(process.env.SSH_ASKPASS_REQUIRE?.match(/force|prefer/));
    super({
      home: homedir(),
      file: flags.sshConfig,
      pinFile: join(configDir(), 'known_hosts'),
      clock: systemClock,
      withPrompts: canAsk ? withPrompts : undefined,
    });
    this.#flags = flags;
    for (const file of flags.identity ?? []) orInvalid('cannot read the key', () => accessSync(file, constants.R_OK));
  }

  override resolve(destination: Destination, overrides?: SshOverrides): Promise<SshTarget> {
    const { identity, jump } = this.#flags;
    return super.resolve(destination, { jump, ...overrides, keyFiles: identity ?? overrides?.keyFiles });
  }
}

/** A host that was not added over SSH is looked for under its name. */
export function destinationOf({ metadata, status }: Host): Destination {
  return parseDestination(status.ssh ?? metadata.name);
}
