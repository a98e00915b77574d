import { chmod, type FileHandle, rename, writeFile } from 'node:fs/promises';
import { isDeepStrictEqual, promisify } from 'node:util';
import { brotliDecompress } from 'node:zlib';
import { type Clock, GANG_FILES, type GangFile, limits, messageOf, type PodBrief } from '@muster/model';
import { type Preparation, startPreparation } from '@muster/supervisor';
import type { PodFolders } from './pod-folders.ts';
import { openWithin, pathOfHandle } from './within.ts';

/** Keeps the files of a pod's gang in its volumes, where they are too large for ConfigMaps. */
export class GangFiles {
  /** Why they are not there. It goes on trying. */
  trouble: string | undefined;
  readonly #options: { clock: Clock; folders: PodFolders };
  readonly #onTrouble: () => void;
  #wanted: GangFile[] = [];
  #delivery: Preparation | undefined;
  /** A later version must not be overtaken by an earlier one. */
  #turn: Promise<unknown> = Promise.resolve();

  constructor(options: { clock: Clock; folders: PodFolders }, onTrouble: () => void) {
    this.#options = options;
    this.#onTrouble = onTrouble;
  }

  follow(pod: PodBrief): void {
    const { files = [] } = pod;
    if (files.length === 0 || isDeepStrictEqual(files, this.#wanted)) return;
    this.stop();
    this.#wanted = files;
    const deliver = async (): Promise<null> => {
      const podFolder = await this.#options.folders.volumesOf(pod);
      try {
        for (const file of files) await write(file, podFolder);
        return null;
      } finally {
        await podFolder.close();
      }
    };
    this.#delivery = startPreparation(
      this.#options.clock,
      (done) => {
        let isAbandoned = false;
        this.#turn = this.#turn
          .then(deliver)
          .catch((error: unknown) => `cannot get its peers or its rank table: ${messageOf(error)}`.slice(0, 1024))
          .then((trouble) => isAbandoned || done(trouble));
        return () => (isAbandoned = true);
      },
      (trouble) => {
        this.trouble = trouble ?? undefined;
        this.#onTrouble();
      },
    );
  }

  stop(): void {
    this.#delivery?.abandon();
    this.#wanted = [];
  }
}

/** As with an upload, it is written where no container sees it, and then replaces the last one in one step. */
async function write({ volume, packed }: GangFile, podFolder: FileHandle): Promise<void> {
  const draft = `${pathOfHandle(podFolder)}/${volume}.new`;
  const folder = await openWithin(pathOfHandle(podFolder), `volumes/kubernetes.io~empty-dir/${volume}`);
  try {
    const options = { maxOutputLength: limits.coordinatorFrameBytes };
    await writeFile(draft, await promisify(brotliDecompress)(Buffer.from(packed, 'base64'), options));
    await chmod(draft, 0o644);
    await rename(draft, `${pathOfHandle(folder)}/${GANG_FILES[volume]}`);
  } finally {
    await folder.close();
  }
}
