import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { AgentBinaries, agentBinaryName, ARCHITECTURES } from '@muster/coordinator/agent-binaries';
import { applyConfigFile, ensureSystemUser, FlagRecorder, runTool, Systemd } from '@muster/service';
import unit from '../../../../deploy/systemd/muster.service';
import { CliCommand } from '../cli-command.ts';
import { print } from '../output.ts';
import { addServe } from './serve.ts';

const UNITS = { 'muster.service': unit };
const SANDBOX = { sandboxed: true };
const USER = 'muster';
const DATA_DIR = '/var/lib/muster';

const NOTES = `
The flags are those of \`serve\`, without its variables. With none, the installed ones are kept, which is how to upgrade.
Here --data-dir defaults to ${DATA_DIR}.`;

export function addInstall(program: CliCommand): void {
  const flags = new FlagRecorder();
  const command: CliCommand = program
    .command('install')
    .description('run the coordinator as a systemd service, or upgrade it')
    .addHelpText('after', NOTES)
    .action(() => install(command, flags));
  const scratch = new CliCommand();
  addServe(scratch);
  for (const serve of scratch.commands) flags.copyOptions(serve, command);
  for (const option of program.options) if (option.long === '--allow-plain-http') flags.record(program, option);
  program.command('uninstall').description("remove the coordinator's service; pods keep running").action(uninstall);
}

async function install(command: CliCommand, flags: FlagRecorder): Promise<void> {
  const systemd = new Systemd('muster', SANDBOX);
  await applyConfigFile(command, ['allow-plain-http']);
  if (!flags.isEmpty || !systemd.hasSettings) {
    const dataDir = flags.settle('--data-dir', command.opts<{ dataDir?: string }>().dataDir, DATA_DIR);
    handOver(dataDir);
    systemd.writeSettings({ args: ['serve', ...flags.words()], dataDir });
  }
  systemd.install(UNITS, agentsBeside());
  await print(['muster is running. For its address and its token files: journalctl -u muster']);
}

/** For new hosts. Each gets the name with its architecture, as plain `muster-agent` is this machine's own service. */
function agentsBeside(): Record<string, string> {
  const binaries = new AgentBinaries(undefined);
  return Object.fromEntries(
    ARCHITECTURES.flatMap((arch) => {
      const file = binaries.fileOf(arch);
      return file === undefined ? [] : [[agentBinaryName(arch), file]];
    }),
  );
}

/** The folder may come from a coordinator that root ran by hand. */
function handOver(dataDir: string): void {
  if (existsSync(dataDir) && readdirSync(dataDir).length > 0 && !existsSync(join(dataDir, 'muster.db'))) {
    throw new Error(`${dataDir} holds other files, which would be given to the user ${USER}; name a new folder`);
  }
  ensureSystemUser(USER, DATA_DIR);
  runTool('install', '-d', '--mode=700', dataDir);
  runTool('chown', '--recursive', '-H', `${USER}:`, dataDir);
}

async function uninstall(): Promise<void> {
  new Systemd('muster', SANDBOX).uninstall(Object.keys(UNITS), ARCHITECTURES.map(agentBinaryName));
  await print([`muster is not installed. Its data folder and the user ${USER} are kept.`]);
}
