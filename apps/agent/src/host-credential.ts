import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { MusterError, parseJson, routes } from '@muster/model';
import * as z from 'zod';
import { readText, replaceFile, syncFolder } from './files.ts';

const FILE = 'credential.json';

const savedSchema = routes.join.body.extend({ joined: z.boolean() });

/** For a command beside the agent, which must not make one. */
export function savedSecret(dataDir: string): string | undefined {
  return load(join(dataDir, FILE))?.credential;
}

/** The name that the folder has joined under, if it has. */
export function joinedName(dataDir: string): string | undefined {
  const saved = load(join(dataDir, FILE));
  return saved?.joined ? saved.name : undefined;
}

/** The secret with which this host speaks for itself. It is on disk before anyone else has seen it. */
export class HostCredential {
  readonly name: string;
  readonly secret: string;
  /** Made by this process, so the coordinator cannot know it yet. */
  readonly isNew: boolean;
  readonly #file: string;
  #joined: boolean;

  constructor(dataDir: string, name: string) {
    this.#file = join(dataDir, FILE);
    const saved = load(this.#file);
    if (saved?.joined && saved.name !== name) {
      throw new MusterError(
        'conflict',
        `${dataDir} belongs to the host "${saved.name}", not "${name}"; pass --name ${saved.name} or another --data-dir`,
      );
    }
    // A name that the coordinator never accepted can still be corrected.
    const kept = saved?.name === name ? saved : null;
    this.name = name;
    this.secret = kept?.credential ?? randomBytes(32).toString('base64url');
    this.isNew = kept === null;
    this.#joined = kept?.joined ?? false;
    if (this.isNew) this.#save(false);
  }

  /** Ties the data folder to this name. */
  recordJoined(): void {
    if (!this.#joined) this.#save(true);
  }

  isAlsoIn(folder: string): boolean {
    return savedSchema.safeParse(parseJson(readText(join(folder, FILE)))).data?.credential === this.secret;
  }

  get isOnDisk(): boolean {
    return existsSync(this.#file);
  }

  saveAgain(): void {
    this.#save(this.#joined);
  }

  #save(joined: boolean): void {
    replaceFile(this.#file, JSON.stringify({ name: this.name, credential: this.secret, joined }), { durable: true });
    syncFolder(dirname(this.#file));
    this.#joined = joined;
  }
}

function load(file: string): z.infer<typeof savedSchema> | null {
  if (!existsSync(file)) return null;
  const { data } = savedSchema.safeParse(parseJson(readFileSync(file, 'utf8')));
  if (data === undefined) throw new MusterError('invalid', `${file} is damaged; delete it to join as a new host`);
  return data;
}
