import { type Labels, labelsSchema, parse } from '@muster/model';
import { Option } from 'commander';
import { collect, parseVariable, timeoutOption, wholeNumberFrom } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import { type AddFlags, withSshFlags } from '../hosts/flags.ts';

const BINARIES =
  "where muster-agent-x64 and muster-agent-arm64 are (default: beside this program, or the coordinator's)";
const ADD_NOTES = `
A host is [USER@]HOST[:PORT], an alias from the SSH config, or a range such as 'npu[01-16]'.
Flags after -- go to "muster-agent install", as in: muster host add npu01 -- --pod-user alice`;

export function addHost(program: CliCommand): void {
  const host = program.command('host').description('add, upgrade and remove hosts over SSH');

  withRolloutFlags(host.command('add'), 16)
    .description('install the agent on machines, and wait until they have joined')
    .argument('[hosts...]')
    .option('-f, --file <file>', "a list of hosts, one a line, or Slurm's, Ansible's or MPI's; - is standard input")
    .option('--limit <names>', "only these groups or hosts of the file, as in 'gpu,!gpu07'", collect)
    .option('--dry-run', 'connect to nothing, and show where it would log in and as whom')
    .option('--label <name=value>', 'a label for each of them; may be repeated', parseLabel)
    .option('--lend', 'keep them for the slices of scale groups whose provider is manual')
    .option('--coordinator <url>', 'where they reach the coordinator (default: the address that it advertises)')
    .option('--agent-binaries <dir>', BINARIES)
    .addOption(joinTimeoutOption())
    .addHelpText('after', ADD_NOTES)
    .action(async (operands: string[], _options: unknown, command: CliCommand) => {
      const { addHosts } = await import('../hosts/add.ts');
      await addHosts(() => command.connect().client, operands, command.optsWithGlobals<AddFlags>());
    });

  withRolloutFlags(host.command('upgrade'), 1)
    .description('replace the agent on one host after another, stopping at a failure; pods keep running')
    .argument('[names...]')
    .option('--all', 'every host that "muster host add" added')
    .option('--agent-binaries <dir>', BINARIES)
    .addOption(joinTimeoutOption())
    .action(async (names: string[], _options: unknown, command: CliCommand) => {
      const { upgradeHosts } = await import('../hosts/maintain.ts');
      await upgradeHosts(command.connect().client, names, command.optsWithGlobals());
    });

  withRolloutFlags(host.command('remove'), 16)
    .description('drain hosts, uninstall their agents, and delete them from the fleet')
    .argument('<names...>')
    .option('--force', 'end their pods instead of draining them')
    .addOption(timeoutOption())
    .action(async (names: string[], _options: unknown, command: CliCommand) => {
      const { removeHosts } = await import('../hosts/maintain.ts');
      await removeHosts(command.connect().client, names, command.optsWithGlobals());
    });
}

function withRolloutFlags(command: CliCommand, parallel: number): CliCommand {
  return withSshFlags(command)
    .option('--sudo-password-file <file>', "holds sudo's password, for a user that needs one")
    .option('--parallel <hosts>', 'how many at once', wholeNumberFrom(1), parallel)
    .outputOption();
}

function joinTimeoutOption(): Option {
  return timeoutOption('how long an agent may take to join', '1m');
}

function parseLabel(text: string, earlier?: Labels): Labels {
  return parse(labelsSchema, parseVariable(text, earlier));
}
