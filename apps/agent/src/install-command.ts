import { chmodSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { MusterError } from '@muster/model';
import {
  applyConfigFile,
  ensureSystemUser,
  FlagRecorder,
  installedFlag,
  mainPidOf,
  orInvalid,
  runTool,
  Systemd,
} from '@muster/service';
import type { Command } from 'commander';
import agentUnit from '../../../deploy/systemd/muster-agent.service';
import podsUnit from '../../../deploy/systemd/muster-pods.service';
import { whyRestartHarms } from './ascend/driver-rule.ts';
import { replaceFile } from './files.ts';
import type { PodFlags } from './options.ts';
import { findUser, POD_USER } from './process/accounts.ts';
import { findTools } from './process/tools.ts';
import type { RunFlags } from './run-command.ts';

/** The agent first, so that it reports no pod as crashed when they are stopped. */
const UNITS = { 'muster-agent.service': agentUnit, 'muster-pods.service': podsUnit };
const SANDBOX = { sandboxed: false };
const TOKEN_FILE = '/etc/muster-agent/join.token';
export const DATA_DIR = '/var/lib/muster-agent';
const POD_HOME = '/var/lib/muster-pod';
const POD_CGROUP = '/system.slice/muster-pods.service';

const NOTES = `
The flags are those of \`run\`, without its variables. With none, the installed ones are kept, which is how to upgrade.
Here --data-dir defaults to ${DATA_DIR}, --pod-user to ${POD_USER}, and \`--join-token-file -\` reads standard input.`;

/** Call it once `run` has all its options. */
export function addInstall(program: Command, run: Command): void {
  const flags = new FlagRecorder();
  const command: Command = program
    .command('install')
    .description('run the agent as a systemd service, or upgrade it; pods keep running')
    .addHelpText('after', NOTES)
    .action(() => install(command, flags));
  flags.copyOptions(run, command);
  program.command('uninstall').description("remove the service and end this host's pods").action(uninstall);
}

export function installedPodFlags(): PodFlags {
  return {
    podUser: installedFlag('muster-agent', '--pod-user'),
    podCgroup: installedFlag('muster-agent', '--pod-cgroup'),
    containerEngine: installedFlag('muster-agent', '--container-engine') as PodFlags['containerEngine'],
  };
}

async function install(command: Command, flags: FlagRecorder): Promise<void> {
  const systemd = new Systemd('muster-agent', SANDBOX);
  await applyConfigFile(command);
  const harm = whyRestartHarms(mainPidOf('muster-agent'), installedFlag('muster-agent', '--host-root') ?? '/');
  if (harm) throw new MusterError('conflict', harm);
  if (flags.isEmpty && systemd.hasSettings) systemd.keepSettings();
  else configure(systemd, flags, command.opts<Partial<RunFlags>>());
  systemd.install(UNITS);
  console.log('muster-agent is running. To see it join: journalctl -u muster-agent');
}

/** `given` has the config file's settings as well as the flags. */
function configure(systemd: Systemd, flags: FlagRecorder, given: Partial<RunFlags>): void {
  if (given.coordinator === undefined) {
    throw new MusterError('invalid', 'give --coordinator, and every other flag that the agent should run with');
  }
  const podUser = given.podUser ?? POD_USER;
  if (podUser === POD_USER) makePodUser();
  findUser(podUser, findTools());

  if (given.joinTokenFile !== undefined) keepToken(given.joinTokenFile);
  const dataDir = flags.settle('--data-dir', given.dataDir, DATA_DIR);
  // Unlike mkdir under a strict umask, this leaves the folders above open to the pods' users.
  runTool('install', '-d', '--mode=711', dataDir);
  flags.set('--join-token-file', TOKEN_FILE);
  // Always spelt out, so that `doctor` finds them.
  flags.set('--pod-user', podUser);
  flags.set('--pod-cgroup', given.podCgroup ?? POD_CGROUP);
  systemd.writeSettings({ args: ['run', ...flags.words()], dataDir });
}

function makePodUser(): void {
  ensureSystemUser(POD_USER, POD_HOME);
  runTool('install', '-d', '--mode=700', `--owner=${POD_USER}`, `--group=${POD_USER}`, POD_HOME);
}

function keepToken(file: string): void {
  const token = orInvalid('cannot read the join token', () => readFileSync(file === '-' ? 0 : file, 'utf8')).trim();
  if (token === '') throw new MusterError('invalid', 'the join token is empty');
  mkdirSync(dirname(TOKEN_FILE), { recursive: true });
  chmodSync(dirname(TOKEN_FILE), 0o700);
  replaceFile(TOKEN_FILE, `${token}\n`, { durable: true });
}

function uninstall(): void {
  new Systemd('muster-agent', SANDBOX).uninstall(Object.keys(UNITS));
  rmSync(TOKEN_FILE, { force: true });
  console.log(`muster-agent is not installed. Its data folder and the pods' users are kept.`);
}
