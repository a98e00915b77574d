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
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** `$MUSTER_ASSIGNMENT`, for a pod with `preload`. */
  get assignmentPath(): string {
    return join(this.#folder, 'assignment.json');
  }

  /** The script with which any other deferred pod becomes its command. */
  get launchPath(): string {
    return join(this.#folder, 'launch.sh');
  }

  prepare({ preload, deferred }: PodOrder, assignmentText: string, podUser: Reader): void {
    if (!preload) return;
    // An earlier agent may have left the folder unfinished.
    rmSync(this.assignmentPath, { force: true });
    // A link, so that the FIFO keeps a name for its writer once the plain file has taken this one.
    if (deferred) symlinkSync('assignment.fifo', this.assignmentPath);
    else writeFileFor(podUser, this.assignmentPath, assignmentText);
  }

  /** A container's command takes its assignment's variables from here, and so does whatever is run beside it. */
  leaveExports(script: string, podUser: Reader): void {
    replaceFile(this.launchPath, script, { reader: podUser });
  }

  /** Safe to repeat. */
  deliver({ preload, setup }: PodOrder, contents: string, podUser: Reader): void {
    const path = preload ? this.assignmentPath : this.launchPath;
    // Without `setup` it is the wrapper that sources the script, as the agent's user, so the pod must not own it.
    const reader = preload || setup !== undefined ? podUser : undefined;
    if (!lstatSync(path, { throwIfNoEntry: false })?.isFile()) replaceFile(path, contents, { reader });
    this.#wake();
  }

  #wake(): void {
    let fd: number | undefined;
    try {
      fd = openSync(join(this.#folder, 'wake.fifo'), constants.O_WRONLY | constants.O_NONBLOCK);
      writeSync(fd, '\n');
    } catch (error) {
      // Nobody is listening, and whoever comes to listen finds the file first.
      if (!NOBODY_LISTENING.has(codeOf(error))) throw error;
    } finally {
      if (fd !== undefined) closeSync(fd);
    }
  }
}
