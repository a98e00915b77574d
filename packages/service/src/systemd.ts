import { spawnSync } from 'node:child_process';
import {
  chmodSync,
  copyFileSync,
  existsSync,
  linkSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { isSea } from 'node:sea';
import { MusterError } from '@muster/model';
import { selfCommand } from './self.ts';

const UNITS_DIR = '/etc/systemd/system';
const BIN_DIR = '/usr/local/bin';
const SYSTEM_PATH = '/usr/sbin:/usr/bin:/sbin:/bin';
/** The drop-in's line that names the data folder. systemd ignores a key that begins with `X-`. */
const DATA_DIR_LINE = /^(?:ReadWritePaths|X-DataDir)=(.*)$/m;

/** Installs one of the two programs as the service of the same name. Every step is safe to repeat. */
export class Systemd {
  readonly #program: string;
  readonly #binary: string;
  readonly #settingsFile: string;
  readonly #dataDirKey: string;
  readonly #wasRunning: boolean;
  /** The files of a running service that have been replaced. Each is kept beside its successor. */
  readonly #replaced: string[] = [];

  /** Only a `sandboxed` unit is given leave to write in its data folder, as that alone makes a mount namespace. */
  constructor(program: string, { sandboxed }: { sandboxed: boolean }) {
    if (process.getuid?.() !== 0) throw new MusterError('invalid', 'this needs root; run it with sudo');
    if (!existsSync('/run/systemd/system')) throw new MusterError('unavailable', 'this host does not run systemd');
    this.#program = program;
    this.#binary = join(BIN_DIR, program);
    this.#settingsFile = settingsFileOf(program);
    this.#dataDirKey = sandboxed ? 'ReadWritePaths' : 'X-DataDir';
    this.#wasRunning = attempt('systemctl', ['is-active', program]).output === 'active';
  }

  get hasSettings(): boolean {
    return existsSync(this.#settingsFile);
  }

  /** What differs between hosts goes in a drop-in, so that the unit itself is the one in deploy/systemd. */
  writeSettings({ args, dataDir }: { args: string[]; dataDir: string }): void {
    // With a new folder it would come up as a stranger to its own pods.
    const installed = DATA_DIR_LINE.exec(this.hasSettings ? readFileSync(this.#settingsFile, 'utf8') : '');
    if (this.#wasRunning && installed && installed[1] !== quoted(dataDir)) {
      const folder = installed[1]?.replaceAll('%%', '%');
      throw new MusterError(
        'conflict',
        `${this.#program} is running on the data folder ${folder}; give that as --data-dir, or stop the service first`,
      );
    }
    const command = [...(isSea() ? [this.#binary] : selfCommand()), ...args];
    const lines = [
      `# Written by \`${this.#program} install\`. Make other changes with \`systemctl edit ${this.#program}\`.`,
      '[Service]',
      'ExecStart=',
      `ExecStart=${command.map((word) => quoted(word).replaceAll('$', '$$$$')).join(' ')}`,
      `${this.#dataDirKey}=${quoted(dataDir)}`,
    ];
    this.#replace(this.#settingsFile, 0o644, (partial) => writeFileSync(partial, `${lines.join('\n')}\n`));
  }

  /** Keeps the installed flags and data folder, in the form that this release's unit needs. */
  keepSettings(): void {
    const settings = readFileSync(this.#settingsFile, 'utf8').replace(DATA_DIR_LINE, `${this.#dataDirKey}=$1`);
    this.#replace(this.#settingsFile, 0o644, (partial) => writeFileSync(partial, settings));
  }

  /**
   * `units` are texts by file name, and `companions` the files to put beside the binary, by their names there.
   * Returns once the service has said that it is ready.
   */
  install(units: Record<string, string>, companions: Record<string, string> = {}): void {
    if (isSea() && process.execPath !== this.#binary) {
      for (const [name, source] of Object.entries({ [this.#program]: process.execPath, ...companions }))
        this.#replace(join(BIN_DIR, name), 0o755, (partial) => copyFileSync(source, partial));
    }
    for (const [name, text] of Object.entries(units)) {
      this.#replace(join(UNITS_DIR, name), 0o644, (partial) => writeFileSync(partial, text));
    }
    runTool('sync', '--file-system', BIN_DIR, UNITS_DIR);
    runTool('systemctl', 'daemon-reload');
    runTool('systemctl', 'enable', this.#program);
    const since = `--since=@${Date.now() / 1000}`;
    if (attempt('systemctl', ['restart', this.#program]).ok) {
      for (const path of this.#replaced) rmSync(previousOf(path));
      return;
    }
    attempt('journalctl', ['--sync']);
    const { output } = attempt('journalctl', [`--unit=${this.#program}`, since, '--lines=15', '--output=cat']);
    const outcome = this.#goBack()
      ? 'did not start, so the previous one is running again'
      : 'is installed but did not start';
    throw new MusterError('unavailable', `${this.#program} ${outcome}:\n${output}`);
  }

  /** An agent that stayed down would soon have its host called lost, and its work moved. */
  #goBack(): boolean {
    if (this.#replaced.length === 0) return false;
    for (const path of this.#replaced) renameSync(previousOf(path), path);
    runTool('systemctl', 'daemon-reload');
    return attempt('systemctl', ['restart', this.#program]).ok;
  }

  /** By renaming, since a binary that is running cannot be written to. */
  #replace(path: string, mode: number, write: (partial: string) => void): void {
    const partial = `${path}.partial`;
    mkdirSync(dirname(path), { recursive: true });
    write(partial);
    chmodSync(partial, mode);
    if (this.#wasRunning && existsSync(path)) {
      rmSync(previousOf(path), { force: true });
      linkSync(path, previousOf(path));
      this.#replaced.push(path);
    }
    renameSync(partial, path);
  }

  /** Stops the units in the order given. The binary and its companions stay if it is the one running this. */
  uninstall(unitNames: string[], companionNames: string[] = []): void {
    const present = unitNames.filter((name) => existsSync(join(UNITS_DIR, name)));
    if (present.length > 0) runTool('systemctl', 'disable', ...present);
    for (const name of unitNames) rmSync(join(UNITS_DIR, name), { force: true });
    rmSync(this.#settingsFile, { force: true });
    attempt('rmdir', [dirname(this.#settingsFile)]);
    // A unit that refuses to be stopped by hand no longer does once its file is gone.
    runTool('systemctl', 'daemon-reload');
    for (const name of unitNames) {
      const { output: state } = attempt('systemctl', ['is-active', name]);
      if (state === 'active' || state === 'activating') runTool('systemctl', 'stop', name);
      attempt('systemctl', ['reset-failed', name]);
    }
    if (present.length > 0 && isSea() && process.execPath !== this.#binary)
      for (const name of [this.#program, ...companionNames]) rmSync(join(BIN_DIR, name), { force: true });
  }
}

/** The value, if it is a plain word, that the installed service is given for a flag. */
export function installedFlag(program: string, flag: string): string | undefined {
  const file = settingsFileOf(program);
  return existsSync(file) ? RegExp(` "${flag}=([^"]*)"`).exec(readFileSync(file, 'utf8'))?.[1] : undefined;
}

/** Undefined unless the service is running. */
export function mainPidOf(program: string): number | undefined {
  const pid = /^MainPID=([1-9]\d*)$/m.exec(attempt('systemctl', ['show', '--property=MainPID', program]).output)?.[1];
  return pid === undefined ? undefined : Number(pid);
}

function previousOf(path: string): string {
  return `${path}.previous`;
}

function settingsFileOf(program: string): string {
  return join(UNITS_DIR, `${program}.service.d/10-install.conf`);
}

/** Makes an account that nobody can log in to, unless one of that name exists. */
export function ensureSystemUser(name: string, home: string): void {
  if (attempt('id', ['--', name]).ok) return;
  runTool('useradd', '--system', '--user-group', '--shell=/usr/sbin/nologin', `--home-dir=${home}`, name);
}

export function runTool(program: string, ...args: string[]): void {
  const { ok, output } = attempt(program, args);
  if (!ok) throw new MusterError('unavailable', `${[program, ...args].join(' ')} failed: ${output}`);
}

function attempt(program: string, args: string[]): { ok: boolean; output: string } {
  const { status, error, stdout, stderr } = spawnSync(program, args, { env: { PATH: SYSTEM_PATH }, encoding: 'utf8' });
  return { ok: status === 0, output: error?.message ?? (stdout + stderr).trim() };
}

/** systemd reads C escapes between double quotes, as JSON writes them, and expands `%`. */
function quoted(word: string): string {
  return JSON.stringify(word).replaceAll('%', '%%');
}
