import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { type Assignment, MusterError, type PodOrder } from '@muster/model';
import type { PodCommand } from '@muster/supervisor';
import type { Containers } from '../container/containers.ts';
import type { EngineWatch } from '../container/engine-watch.ts';
import leaseScript from '../lease/lease.sh';
import awaitAssignmentScript from './await-assignment.sh';
import { sealedStdio } from './descriptors.ts';
import { asExecScript, asExports, asWords, type Program } from './env-words.ts';
import { readersOf } from './handover.ts';
import type { PodCgroups } from './pod-cgroups.ts';
import { containerCommand, plainCommand } from './pod-command.ts';
import type { PodFolder } from './pod-folder.ts';
import { LOG_SEGMENTS } from './pod-log.ts';
import { asUser, variablesOf } from './pod-user.ts';
import type { ProcessPod, SlowStart } from './process-pod.ts';
import { readHardLimit } from './process-table.ts';
import runSetupScript from './run-setup.sh';
import { PreforkedShell } from './preforked-shell.ts';
import type { Tools } from './tools.ts';
import wrapperScript from './wrapper.sh';

const INHERITED_VARIABLE = /^(PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TZ|TMPDIR|LD_LIBRARY_PATH)$/;

/** The script travels in a variable, which keeps the pod's line in `ps` short. */
const RUN_WRAPPER = 'eval "$WRAPPER"';
/** Linux may refuse to start a program with more, which only a spawn of the agent's own can explain. */
const MOST_PREFORKED_CHARACTERS = 40_000;

/** Marked like the pod's command, so that it is swept up with its pod even if the agent dies under it. */
const BESIDE_SCRIPT = `ulimit -S -w "$POD_MARK" 2>/dev/null || ulimit -S -x "$POD_MARK"
for procs_file; do echo 0 >"$procs_file"; done 2>/dev/null
eval "$PIPES"
exec $AS_USER env -S "$WORDS"`;
/** In bash. Node gives a child sockets, which a program cannot open as /dev/stdout. */
const THROUGH_PIPES = `exec < <(exec cat) > >(trap '' TERM; exec cat) 2> >(trap '' TERM; exec cat >&2)
[ -z "$POD_UID" ] || chown "$POD_UID" /dev/stdin /dev/stdout /dev/stderr`;

export interface LauncherOptions {
  tools: Tools;
  agentEnv: NodeJS.ProcessEnv;
  cgroups: PodCgroups;
  engine?: EngineWatch | undefined;
  podsDir: string;
  leasePaths: { stop: string; freeze: string };
  logLimitBytes: number;
}

/** Spawns a pod's processes, each in a session of its own and with nothing of the agent's. */
export class Launcher {
  readonly #options: LauncherOptions;
  readonly #inherited: Record<string, string> = {};
  readonly #stdio = sealedStdio();
  readonly #lockableBytes = readHardLimit('locked memory');
  readonly preforkedShell: PreforkedShell;

  constructor(options: LauncherOptions) {
    this.#options = options;
    const { tools, podsDir } = options;
    this.preforkedShell = new PreforkedShell({ sh: tools.sh, podsDir, script: RUN_WRAPPER, stdio: this.#stdio });
    for (const [name, value] of Object.entries(options.agentEnv)) {
      if (value !== undefined && INHERITED_VARIABLE.test(name)) this.#inherited[name] = value;
    }
  }

  /** Gives the pod's wrapper: at once, or for a container when the host has its image. */
  start(folder: PodFolder, order: PodOrder, slowStart: SlowStart): ChildProcess | Promise<ChildProcess> {
    if (order.container === undefined) {
      this.#options.cgroups.limit(order.identity.id, order.identity.demand);
      const program = { ...this.#environmentOf(folder, order), command: this.#commandOf(folder, order) };
      return this.#spawnWrapper(folder, order, program, {});
    }
    return this.#containers
      .prepare(folder, order, order.container, { ...order.env, ...pathsOf(folder, order) }, slowStart)
      .then((program) => this.#spawnWrapper(folder, order, program, { IN_CONTAINER: 'yes', POD_CGROUPS: '' }));
  }

  /** Gives a deferred pod what it is waiting for. Safe to repeat. */
  deliver(folder: PodFolder, order: PodOrder, assignment: Assignment): void {
    const { handover, user } = folder;
    if (order.container) handover.leaveExports(asExports(changesOf(folder, order, assignment)), user?.uid);
    else this.#options.cgroups.limit(order.identity.id, assignment.identity.demand);
    if (order.preload)
      handover.deliverVariables(order, { ...assignment.env, ...folder.gangVariables(order) }, user?.uid);
    else handover.deliverScript(order, this.#launchScriptOf(folder, order, assignment), user?.uid);
  }

  /** Runs a command as the pod's user, with its variables and in its folder, cgroups or container. */
  runBeside({ folder, order, assignment }: ProcessPod, command: string[], purpose: 'check' | 'exec'): PodCommand {
    if (order.container) {
      const asHelper = { POD_MARK: String(folder.marks.helper), AS_USER: '' };
      const client = this.#spawnBeside([], folder, this.#containers.exec(folder, order, command), asHelper);
      return containerCommand(client, (groupId) => this.#containers.kill(order, groupId));
    }
    const afterSetup = folder.readEnvironment();
    const { env, workingDir } = this.#environmentOf(folder, order);
    const changes = assignment && changesOf(folder, order, assignment);
    const program = { command, env: { ...(afterSetup ?? env), ...changes }, workingDir: afterSetup?.PWD ?? workingDir };
    const procsFiles = this.#options.cgroups.procsFilesOf(order.identity.id).pod.split('\n').filter(Boolean);
    const piped = purpose === 'exec' && this.#options.tools.bash !== null;
    const settings = { PIPES: piped ? THROUGH_PIPES : '', POD_UID: String(folder.user?.uid ?? '') };
    return plainCommand(this.#spawnBeside(procsFiles, folder, program, settings));
  }

  get #containers(): Containers {
    const containers = this.#options.engine?.containers;
    if (containers) return containers;
    throw new MusterError('unavailable', "this host's agent has found no Podman or Docker that works");
  }

  #spawnBeside(
    procsFiles: string[],
    folder: PodFolder,
    program: Program,
    settings: Program['env'],
  ): ChildProcessWithoutNullStreams {
    const stdio = ['pipe' as const, 'pipe' as const, 'pipe' as const, ...this.#stdio.slice(3)];
    const { sh, bash } = this.#options.tools;
    const [shell = sh, ...flags] = settings.PIPES && bash !== null ? [bash, '--norc'] : [sh];
    const env = this.#shellEnv(folder, program, settings);
    const args = [...flags, '-c', BESIDE_SCRIPT, 'muster-exec', ...procsFiles];
    return spawn(shell, args, { cwd: folder.path, env, detached: true, stdio }) as ChildProcessWithoutNullStreams;
  }

  #spawnWrapper(folder: PodFolder, order: PodOrder, program: Program, settings: Program['env']): ChildProcess {
    const { tools, cgroups, leasePaths, logLimitBytes } = this.#options;
    const { id } = order.identity;
    const procsFiles = cgroups.procsFilesOf(id);
    const { marks } = folder;
    const whatWaits = order.preload ? 'read' : 'command';
    const env = this.#shellEnv(folder, program, {
      WRAPPER: awaitAssignmentScript + leaseScript + wrapperScript,
      HELPER_MARK: String(marks.helper),
      WATCHDOG_MARK: String(marks.watchdog),
      SEGMENT_BYTES: String(Math.floor(logLimitBytes / LOG_SEGMENTS)),
      SEGMENTS: String(LOG_SEGMENTS),
      ...(order.stopOnDisconnect && { WATCHDOG: 'kill_pod', LEASE_FILE: leasePaths.stop }),
      ...(order.identity.freezes && { WATCHDOG: 'freeze_pod', LEASE_FILE: leasePaths.freeze }),
      DEFERRED: order.deferred ? whatWaits : '',
      READERS: readersOf(order).join(' '),
      POD_UID: String(folder.user?.uid ?? ''),
      HELPER_CGROUPS: procsFiles.helpers,
      POD_CGROUPS: procsFiles.pod,
      LOCKABLE_KIB: this.#lockableBytes === undefined ? 'unlimited' : String(this.#lockableBytes / 1024n),
      ...settings,
    });
    const exports = asExports(env);
    const fits = exports.length <= MOST_PREFORKED_CHARACTERS;
    const options = { cwd: folder.path, env, detached: true, stdio: this.#stdio };
    return (
      (fits ? this.preforkedShell.become(id, () => folder.leaveWrapperVariables(exports)) : null) ??
      spawn(tools.sh, ['-c', RUN_WRAPPER, 'muster-pod', id], options)
    );
  }

  #launchScriptOf(folder: PodFolder, order: PodOrder, assignment: Assignment): string {
    const { tools } = this.#options;
    const { command } = order;
    const changes = changesOf(folder, order, assignment);
    if (order.setup !== undefined) return asExecScript({ command, env: changes, workingDir: null }, tools);
    const { env, workingDir } = this.#environmentOf(folder, order);
    return asExecScript({ command, env: { ...env, ...changes }, workingDir }, tools, asUser(folder.user));
  }

  #environmentOf(folder: PodFolder, order: PodOrder): Omit<Program, 'command'> {
    return {
      env: { ...this.#inherited, ...variablesOf(folder.user), ...order.env, ...pathsOf(folder, order) },
      workingDir: order.workingDir ?? folder.workPath,
    };
  }

  #commandOf(folder: PodFolder, { setup, command, deferred, preload }: PodOrder): string[] {
    if (setup === undefined) return command;
    const { bash, env } = this.#options.tools;
    if (bash === null) throw new Error('`setup` needs bash, which this host does not have');
    const launch = deferred && !preload ? folder.handover.launchPath : '';
    const script = awaitAssignmentScript + runSetupScript;
    return [bash, '--norc', '-c', script, 'muster-setup', folder.path, env, launch, ...command];
  }

  #shellEnv(folder: PodFolder, program: Program, settings: Program['env']): Program['env'] {
    const { sh, path } = this.#options.tools;
    const common = { PATH: path, POD_MARK: String(folder.marks.pod), AS_USER: asUser(folder.user).join(' ') };
    return { ...common, ...settings, ...asWords(program, sh) };
  }
}

function pathsOf(folder: PodFolder, order: PodOrder): PodOrder['env'] {
  return {
    ...folder.gangVariables(order),
    ...(order.preload && { MUSTER_ASSIGNMENT: folder.handover.assignmentPath }),
    ...(order.progress && { MUSTER_PROGRESS_FILE: folder.progressPath(order) }),
  };
}

/** Leaves out what the assignment only repeats, which `setup` has already seen and may have changed. */
function changesOf(folder: PodFolder, order: PodOrder, { env }: Assignment): PodOrder['env'] {
  const changed = Object.entries(env).filter(([name, value]) => order.env[name] !== value);
  return { ...Object.fromEntries(changed), ...pathsOf(folder, order) };
}
