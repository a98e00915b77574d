import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { quietly } from '@muster/model';
import { allDeviceFiles } from '../device-files.ts';

/** Looks for the host's files under `root`, and names them as the engine does, from `/`. */
export class HostFiles {
  readonly #root: string;

  constructor(root = '/') {
    this.#root = root;
  }

  has(path: string): boolean {
    return existsSync(join(this.#root, path));
  }

  read(path: string): string {
    return quietly(() => readFileSync(join(this.#root, path), 'utf8')) ?? '';
  }

  /** Those that exist. A path may end in `*`. */
  existing(paths: string[]): string[] {
    const expand = (path: string): string[] =>
      (quietly(() => readdirSync(join(this.#root, dirname(path)))) ?? [])
        .filter((name) => name.startsWith(basename(path).slice(0, -1)))
        .map((name) => join(dirname(path), name));
    return paths.flatMap((path) => (path.endsWith('*') ? expand(path) : [path])).filter((path) => this.has(path));
  }

  /** The patterns are for names under /dev. */
  devices(...patterns: RegExp[]): string[] {
    return allDeviceFiles(this.#root, patterns).map((file) => join('/', relative(this.#root, file)));
  }
}
