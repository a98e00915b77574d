import type { Labels } from '@muster/model';
import type { Command } from 'commander';
import { collect } from '../arguments.ts';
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

export interface InstallFlags extends RolloutFlags {
  agentBinaries?: string;
}

export interface AddFlags extends InstallFlags {
  file?: string;
  coordinator?: string;
  label?: Labels;
  lend?: boolean;
}

export function withSshFlags(command: Command): Command {
  return command
    .option('-i, --identity <file>', 'a private key; may be repeated', collect)
    .option('-F, --ssh-config <file>', 'the SSH config to read (default: ~/.ssh/config)')
    .option('-J, --jump <hosts>', 'jump hosts, as for ssh');
}
