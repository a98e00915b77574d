import { posix } from 'node:path';
import { formatBytes, limits, MusterError } from '@muster/model';

export interface Entry {
  path: string;
  /** As tar names them. */
  type: string;
  size: number;
  linkpath?: string | undefined;
}

/** What an upload may hold. The client, the coordinator and the agent each pass every entry through this. */
export class Contents {
  sizeBytes = 0;
  #entries = 0;
  /** By path, along with the folders that paths imply. */
  readonly #types = new Map<string, string>();

  /** Throws if the entry leaves the folder or passes a limit. */
  add({ path, type, size, linkpath = '' }: Entry): void {
    const names = namesIn(path);
    if (posix.isAbsolute(path) || names.includes('..')) throw invalid(`the path ${path} leaves the folder`);
    if (Buffer.byteLength(path) > limits.uploadPathBytes) {
      throw invalid(`the path ${path.slice(0, 80)}... is longer than the limit of ${limits.uploadPathBytes} bytes`);
    }
    if (!['File', 'Directory', 'SymbolicLink'].includes(type)) {
      throw invalid(`${path} is a ${type}, and an upload holds only files, folders and symbolic links`);
    }
    if (type === 'SymbolicLink' && !staysInside(linkpath, names.length - 1)) {
      throw invalid(`the link ${path} leads to ${linkpath}, which may be outside the folder`);
    }
    this.#occupy(names.join('/'), type);

    this.sizeBytes += size;
    if (this.sizeBytes > limits.uploadBytes) {
      throw new MusterError('tooLarge', `with ${path}, the files pass the limit of ${formatBytes(limits.uploadBytes)}`);
    }
    if (Math.max(++this.#entries, this.#types.size - 1) > limits.uploadEntries) {
      throw new MusterError(
        'tooLarge',
        `with ${path}, it passes the limit of ${limits.uploadEntries} files and folders`,
      );
    }
  }

  /** No entry is reached through a link or replaces one, so each is where its path says. */
  #occupy(path: string, type: string): void {
    const earlier = this.#types.get(path);
    if (earlier === undefined && path !== '')
      this.#occupy(path.slice(0, Math.max(path.lastIndexOf('/'), 0)), 'Directory');
    if (earlier !== undefined && (earlier !== 'Directory' || type !== 'Directory')) {
      throw invalid(`${path} appears both as a ${earlier} and as a ${type}`);
    }
    this.#types.set(path, type);
  }
}

/** `..` may only come first: after a name, which may itself be a link, there is no telling where it leads. */
function staysInside(target: string, depth: number): boolean {
  const names = namesIn(target);
  const climbs = names.lastIndexOf('..') + 1;
  return !posix.isAbsolute(target) && climbs <= depth && names.slice(0, climbs).every((name) => name === '..');
}

function namesIn(path: string): string[] {
  return path.split('/').filter((name) => name !== '' && name !== '.');
}

function invalid(message: string): MusterError {
  return new MusterError('invalid', message);
}
