import type { Labels } from '@muster/model';
import { collect } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import type { GlobalOptions } from '../connect.ts';
import type { DataFormat } from '../output.ts';

export interface SshFlags {
  identity?: string[];
  sshConfig?: string;
  jump?: string;
}

export interface RolloutFlags extends SshFlags, GlobalOptions {
  sudoPasswordFile?: string;
  parallel: number;
  /** In ms. */
  timeout: number;
  output?: DataFormat;
}

export type UpgradeFlags = RolloutFlags & { agentBinaries?: string; all?: boolean };
export type RemoveFlags = RolloutFlags & { force?: boolean };

export interface AddFlags extends RolloutFlags {
  agentBinaries?: string;
  file?: string;
  limit?: string[];
  dryRun?: boolean;
  coordinator?: string;
  label?: Labels;
  lend?: boolean;
}

export function withSshFlags(command: CliCommand): CliCommand {
  return command
    .option('-i, --identity <file>', 'a private key; may be repeated', collect)
    .option('-F, --ssh-config <file>', 'the SSH config to read (default: ~/.ssh/config)')
    .option('-J, --jump <hosts>', 'jump hosts, as for ssh');
}
