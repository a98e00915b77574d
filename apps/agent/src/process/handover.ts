import { closeSync, constants, lstatSync, openSync, rmSync, symlinkSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf, type PodOrder } from '@muster/model';
import { type Reader, replaceFile, writeFileFor } from '../files.ts';

const NOBODY_LISTENING = new Set<unknown>(['ENOENT', 'ENXIO', 'EPIPE']);

/**
 * The agent's end of giving a pod its variables. It leaves a whole file and then wakes a process of the pod that
 * is waiting for it, so it starts no process and holds nothing that its own death could cut short.
 */
export class Handover {
  /** `$MUSTER_ASSIGNMENT`, for a pod with `preload`. */
  readonly assignmentPath: string;
  /** The script with which any other deferred pod becomes its command. */
  readonly launchPath: string;
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
    this.assignmentPath = join(folder, 'assignment.json');
    this.launchPath = join(folder, 'launch.sh');
  }

  prepare(order: PodOrder, env: PodOrder['env'], podUser: Reader): void {
    if (!order.preload) return;
    for (const { reader, path, text } of this.#assignmentFiles(order, env)) {
      // An earlier agent may have left the folder unfinished.
      rmSync(path, { force: true });
      // A link, so that the FIFO keeps a name for its writer once the plain file has taken this one.
      if (order.deferred) symlinkSync(`assignment${reader}.fifo`, path);
      else writeFileFor(podUser, path, text);
    }
  }

  /** A container's command takes its assignment's variables from here, and so does whatever is run beside it. */
  leaveExports(script: string, podUser: Reader): void {
    replaceFile(this.launchPath, script, { reader: podUser });
  }

  /** For a pod with `preload`. Safe to repeat. */
  deliverVariables(order: PodOrder, env: PodOrder['env'], podUser: Reader): void {
    this.#deliver(this.#assignmentFiles(order, env), podUser);
  }

  /** For any other. Safe to repeat. */
  deliverScript({ setup }: PodOrder, script: string, podUser: Reader): void {
    // Without `setup` it is the wrapper that sources the script, as the agent's user, so the pod must not own it.
    this.#deliver([{ path: this.launchPath, text: script }], setup === undefined ? undefined : podUser);
  }

  #deliver(files: { path: string; text: string }[], reader: Reader): void {
    for (const { path, text } of files) {
      if (!lstatSync(path, { throwIfNoEntry: false })?.isFile()) replaceFile(path, text, { reader });
    }
    this.#wake(files.length);
  }

  #assignmentFiles(order: PodOrder, env: PodOrder['env']): { reader: string; path: string; text: string }[] {
    return readersOf(order).map((reader, index) => ({
      reader,
      path: join(this.#folder, `assignment${reader}.json`),
      text: `${JSON.stringify(order.processes === undefined ? env : variablesOfProcess(env, index))}\n`,
    }));
  }

  #wake(waiters: number): void {
    let fd: number | undefined;
    try {
      fd = openSync(join(this.#folder, 'wake.fifo'), constants.O_WRONLY | constants.O_NONBLOCK);
      writeSync(fd, '\n'.repeat(waiters));
    } catch (error) {
      // Nobody is listening, and whoever comes to listen finds the file first.
      if (!NOBODY_LISTENING.has(codeOf(error))) throw error;
    } finally {
      if (fd !== undefined) closeSync(fd);
    }
  }
}

/** What sets the name of each process's assignment file apart. The script that starts them goes by the same rule. */
export function readersOf({ processes }: PodOrder): string[] {
  return processes === undefined ? [''] : Array.from({ length: processes }, (_, index) => `.${index}`);
}

/** As that script would have set them, had the pod had its rank from the start. */
function variablesOfProcess({ MUSTER_PER_CHIP: _script, ...env }: PodOrder['env'], index: number): PodOrder['env'] {
  const [local, rank] = [String(index), String(Number(env.RANK ?? 0) + index)];
  return { ...env, RANK: rank, LOCAL_RANK: local, JAX_PROCESS_ID: rank, JAX_LOCAL_DEVICE_IDS: local };
}
