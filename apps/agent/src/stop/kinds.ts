// Telling shells and launchers from the programs that they start.
import { execFile } from 'node:child_process';
import { basename } from 'node:path';
import { LAUNCHER_PROCESSES } from '@muster/model';

const SHELLS = new Set(['sh', 'bash', 'dash', 'ash', 'zsh', 'ksh', 'mksh', 'busybox']);

const LAUNCHERS = new Set(LAUNCHER_PROCESSES);
const LAUNCHER_MODULE = /^(torch\.distributed\.(run|launch)|accelerate\.commands\.launch|deepspeed\.launcher\.\w+)$/;
const PYTHON = /^(python|pt_main_thread)/;
const COMMAND_LINE_BYTES = 1024;
const READ_WITHIN_MS = 1000;

/** A script that is run by its path has the script's name, so a shell is known by its program too. */
export function isShell(name: string, program: string): boolean {
  return SHELLS.has(name) || SHELLS.has(basename(program, ' (deleted)'));
}

/** `script` goes by its program, as anyone's own file may have that name. */
export function isLauncherProgram(name: string, program: string): boolean {
  return LAUNCHERS.has(name) || basename(program) === 'script';
}

/** Whether its name leaves that to its command line. */
export function mayBeLauncher(name: string): boolean {
  return PYTHON.test(name);
}

/** For a Python interpreter's arguments. Only the script or module counts, and not what that is given. */
export function isLauncherCommand(args: string[]): boolean {
  const at = args.findIndex((arg, index) => !arg.startsWith('-') && !/^-[WX]$/.test(args[index - 1] ?? ''));
  const [flag, program = ''] = [args[at - 1], args[at]];
  return flag === '-m' ? LAUNCHER_MODULE.test(program) : LAUNCHERS.has(basename(program));
}

/** Another process does the reading, which blocks while a driver holds the memory of the one that is read. */
export function findLaunchers(pids: number[], toolPath: string): Promise<number[]> {
  const args = ['-v', '-c', String(COMMAND_LINE_BYTES), ...pids.map((pid) => `/proc/${pid}/cmdline`)];
  return new Promise((resolve) => {
    execFile('head', args, { env: { PATH: toolPath }, timeout: READ_WITHIN_MS, killSignal: 'SIGKILL' }, (_, output) => {
      const argumentsOf = (pid: number): string[] =>
        output.split(`==> /proc/${pid}/cmdline <==\n`)[1]?.split('\0').slice(1) ?? [];
      resolve(pids.filter((pid) => isLauncherCommand(argumentsOf(pid))));
    });
  });
}
