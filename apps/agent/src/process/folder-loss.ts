import { type CancelTimer, type Logger, systemClock } from '@muster/model';
import type { RunStatus } from '@muster/supervisor';
import { attempt } from '../attempt.ts';
import { readHeldRecords } from './lost-pods.ts';
import type { PodFolder } from './pod-folder.ts';

/** Whoever is deleting the folder would fail if files came back under their hands. */
const RESTORE_DELAY_MS = 500;

/** Knows whether one pod's folder has been deleted, and puts it back. */
export class FolderLoss {
  /** Part of each status from then on. */
  status: Pick<RunStatus, 'folderLost' | 'stranded'> = {};
  readonly #folder: PodFolder;
  readonly #logger: Logger;
  #cancelRestore: CancelTimer | undefined;

  constructor(folder: PodFolder, logger: Logger) {
    this.#folder = folder;
    this.#logger = logger;
  }

  /** Only the first word counts, as the pod is no worse off later. */
  note({ stranded }: { stranded: boolean }): void {
    if (!this.status.folderLost) this.status = { folderLost: true, ...(stranded && { stranded }) };
  }

  restoreSoon(wrapperPid: number, then: () => void): void {
    this.#cancelRestore ??= systemClock.after(RESTORE_DELAY_MS, () => {
      this.#cancelRestore = undefined;
      const held = readHeldRecords(wrapperPid);
      if (held?.record.path !== this.#folder.path) return;
      if (attempt(this.#logger, 'put back the folder of a pod', () => this.#folder.restore(held))) then();
    });
  }

  close(): void {
    this.#cancelRestore?.();
  }
}
