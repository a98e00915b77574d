import { execFile } from 'node:child_process';
import { chownSync, mkdirSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { promisify } from 'node:util';
import { type ContainerOrder, type ContainerSupport, type PodOrder, shellQuote, targetOf } from '@muster/model';
import { writeFileFor } from '../files.ts';
import awaitAssignmentScript from '../process/await-assignment.sh';
import { asExports, type Program } from '../process/env-words.ts';
import { FINISHED, type PodFolder } from '../process/pod-folder.ts';
import type { SlowStart } from '../process/process-pod.ts';
import { chipAccess, withFolders } from './devices.ts';
import { SYSCALL_FILTER } from './docker-version.ts';
import type { ContainerEngine } from './engine.ts';
import { HostFiles } from './host-files.ts';
import { Images } from './images.ts';
import insideScript from './inside.sh';
import { limitFlags } from './limits.ts';
import { bindFlag, mountFlags } from './mounts.ts';
import type { RegistryLogins } from './pull.ts';

/** The only files of the pod's folder, besides `work` and `finished`, that the container can write. */
const WRITTEN_INSIDE = { environment: '', 'setup.steps': '------' };
/** Docker needs none of these, and before 20.10 it has no --pull. */
const PODMAN_FLAGS = ['--pull=never', '--pids-limit=-1', '--http-proxy=false', '--systemd=false', '--sdnotify=ignore'];
const PASSWD = '/etc/passwd';
const KILL_WITHIN_MS = 30_000;

export interface ContainersOptions {
  dataDir: string;
  allowedMounts: string[];
  /** Where the host's device and driver files are looked for. */
  hostRoot?: string;
  logins?: RegistryLogins | undefined;
  /** Throws if the engine does not work, which is the host's fault and no failed pull. */
  requireEngine?: () => Promise<void>;
}

/**
 * Turns a pod into a command of the engine's, for the wrapper to run. The container's processes carry the pod's mark,
 * so they are found, signalled and waited for as any pod's are, whatever becomes of the engine.
 */
export class Containers {
  readonly support: ContainerSupport;
  readonly #engine: ContainerEngine;
  readonly #images: Images;
  readonly #emptyFolder: string;
  readonly #host: HostFiles;

  constructor(engine: ContainerEngine, { dataDir, allowedMounts, hostRoot, logins, requireEngine }: ContainersOptions) {
    this.#emptyFolder = join(dataDir, 'empty');
    this.#engine = engine;
    this.support = { engine: engine.name, version: engine.version, allowedMounts };
    this.#images = new Images(engine, this.#emptyFolder, logins, requireEngine);
    this.#host = new HostFiles(hostRoot);
  }

  /** Waits for the image. The pod's variables travel in a file, so that neither `ps` nor the engine sees them. */
  async prepare(
    folder: PodFolder,
    order: PodOrder,
    container: ContainerOrder,
    env: Program['env'],
    slowStart: SlowStart,
  ): Promise<Program> {
    mkdirSync(this.#emptyFolder, { recursive: true });
    const image = await this.#images.ensure(container.image, slowStart);
    const command = order.command.length > 0 ? order.command : image.command;
    if (command.length === 0) throw new Error(`neither the template nor image ${container.image} has a command`);
    const { flags: chipFlags, driverFiles, libraryFolders } = chipAccess(this.#engine, container.chips, this.#host);
    const addsLibraries = libraryFolders.length > 0;
    // The pod's own mounts win, as an engine refuses two at one path.
    const isFree = (path: string): boolean => container.mounts.every((mount) => targetOf(mount) !== path);
    const flags = [
      ...(await this.#userFlags(folder, isFree(PASSWD))),
      ...limitFlags(this.#engine.name, folder.marks.pod, container),
      ...(this.#engine.needsSyscallFilter ? [syscallFilterFlag(folder)] : []),
      ...chipFlags,
      ...driverFiles.filter(isFree).map((path) => bindFlag(path, path, true)),
      ...(addsLibraries ? [`--env=LD_LIBRARY_PATH=${withFolders(image.libraryPath, libraryFolders)}`] : []),
      // Checked last, which leaves least time for a link to change.
      ...(await mountFlags(container.mounts, this.support.allowedMounts)),
      bindFlag(folder.path, folder.path, true),
      ...['work', ...Object.keys(WRITTEN_INSIDE), ...(order.processes === undefined ? [] : [FINISHED])]
        .map((name) => join(folder.path, name))
        .map((path) => bindFlag(path, path, false)),
    ];
    slowStart.signal.throwIfAborted();
    const needsWork = order.upload !== undefined || !isAbsolute(order.progress?.file ?? '/');
    const workingDir = order.workingDir ?? (needsWork ? undefined : image.workingDir) ?? folder.workPath;
    const libraries = addsLibraries &&
      env.LD_LIBRARY_PATH !== undefined && { LD_LIBRARY_PATH: withFolders(env.LD_LIBRARY_PATH, libraryFolders) };
    writeScript(folder, order, { ...env, ...libraries }, workingDir);
    return this.#program(folder, [
      ...['run', '--rm', `--name=${nameOf(order)}`, '--init=false', '--log-driver=none', '--no-healthcheck'],
      ...['--network=host', '--uts=host', '--security-opt=label=disable', '--entrypoint=/bin/sh'],
      ...(this.#engine.name === 'podman' ? PODMAN_FLAGS : []),
      ...flags,
      ...[container.image, folder.containerScriptPath, 'init', ...command],
    ]);
  }

  /** Runs a command in the pod's container. The first line of its output is the pid to give `kill`. */
  exec(folder: PodFolder, order: PodOrder, command: string[]): Program {
    const inside = ['/bin/sh', folder.containerScriptPath, 'exec', ...command];
    return this.#program(folder, ['exec', '--interactive', nameOf(order), ...inside]);
  }

  /** Ending the engine's command would leave what it started running. */
  async kill(order: PodOrder, groupId: number): Promise<void> {
    const args = ['exec', nameOf(order), '/bin/sh', '-c', `kill -9 -${groupId} || kill -9 ${groupId}`];
    // It fails when there is nothing left to kill.
    await this.#engine.run(args, { timeout: KILL_WITHIN_MS }).catch(() => {});
  }

  /** For one that died along with its engine or its host, and so was not cleaned up. */
  remove(order: PodOrder): void {
    this.#engine.run(['rm', '--force', '--volumes', nameOf(order)], { timeout: KILL_WITHIN_MS }).catch(() => {});
  }

  #program(folder: PodFolder, args: string[]): Program {
    return { command: [this.#engine.name, ...args], env: this.#engine.env, workingDir: folder.path };
  }

  /** The image's own user is ignored, and its setuid programs gain nothing. */
  async #userFlags(folder: PodFolder, addsPasswd: boolean): Promise<string[]> {
    const { user } = folder;
    const { name, env } = this.#engine;
    const ownUid = process.getuid?.() ?? 0;
    const { uid, gid } = user ?? { uid: ownUid, gid: process.getgid?.() ?? 0 };
    const flags = [
      `--user=${uid}:${gid}`,
      '--security-opt=no-new-privileges',
      ...(uid === 0 ? [] : ['--cap-drop=ALL', ...(addsPasswd ? [passwdFlag(folder, `${uid}:${gid}`)] : [])]),
    ];
    if (name === 'podman' && ownUid !== 0) return [...flags, '--userns=keep-id', '--group-add=keep-groups'];
    const listGroups = async (): Promise<string[]> =>
      (await promisify(execFile)('id', ['-G', ...(user ? ['--', user.name] : [])], { env })).stdout.match(/\d+/g) ?? [];
    const groups = user?.groups ?? (await listGroups());
    return [...flags, '--userns=host', ...groups.map((group) => `--group-add=${group}`)];
  }
}

function nameOf({ identity }: PodOrder): string {
  return `muster-${identity.id}`;
}

/** The image has no entry for the pod's user, and Python and CANN look one up. */
function passwdFlag({ path, workPath, user }: PodFolder, ids: string): string {
  const file = join(path, 'passwd');
  const name = user?.name ?? userInfo().username;
  writeFileFor('everyone', file, `root:x:0:0::/root:/bin/sh\n${name}:x:${ids}::${workPath}:/bin/sh\n`);
  return bindFlag(file, PASSWD, true);
}

function syscallFilterFlag(folder: PodFolder): string {
  const file = join(folder.path, 'seccomp.json');
  writeFileSync(file, JSON.stringify(SYSCALL_FILTER), { mode: 0o644 });
  return `--security-opt=seccomp=${file}`;
}

function writeScript(folder: PodFolder, order: PodOrder, env: Program['env'], workingDir: string): void {
  const { deferred, preload, processes } = order;
  const { user } = folder;
  for (const [name, contents] of Object.entries(WRITTEN_INSIDE)) {
    writeFileSync(join(folder.path, name), contents, { mode: 0o600 });
    if (user) chownSync(join(folder.path, name), user.uid, -1);
  }
  const settings = `MUSTER_FOLDER=${shellQuote(folder.path)} MUSTER_AWAITS=${deferred && !preload ? 'yes' : ''}
MUSTER_PROCESSES=${processes ?? ''}
muster_prepare() {
[ "$HOME" != / ] && [ -w "$HOME" ] || export HOME=${shellQuote(folder.workPath)}
${asExports({ ...(user && { USER: user.name, LOGNAME: user.name }), ...env })}cd ${shellQuote(workingDir)}
}
`;
  writeFileFor(user?.uid, folder.containerScriptPath, settings + awaitAssignmentScript + insideScript);
}
