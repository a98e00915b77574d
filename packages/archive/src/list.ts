import { type Dirent, lstatSync, readdirSync, readlinkSync, realpathSync } from 'node:fs';
import { basename, join } from 'node:path';
import { MusterError } from '@muster/model';
import { Contents } from './contents.ts';
import { IgnoreRules } from './ignore-rules.ts';
import { hasSecretName, isDataFolder, isSecretFolder, secretIn } from './secret-files.ts';

export interface Listing {
  folder: string;
  /** Within the folder, in a fixed order. */
  paths: string[];
  files: number;
  sizeBytes: number;
  /** The paths that no rule ignores, and that are not sent: Muster's own data and keys, and likely secrets. */
  leftOut: { own: string[]; likely: string[] };
}

/** What holds within one folder. */
interface Scope {
  rules: IgnoreRules;
  /** `.musterignore` alone: what git is asked to keep says nothing of what other people's hosts may see. */
  asked: IgnoreRules;
  /** Within a folder such as `.ssh`: whether it was asked for as a whole. */
  secretFolder: 'wanted' | 'unwanted' | undefined;
}

/** What an upload of the folder holds. It reads only the start of each file, so a folder past a limit is refused quickly. */
export function listFolder(path: string): Listing {
  const folder = realpathSync(path);
  if (isDataFolder(folder)) throw new Error("it is one of Muster's own data folders, which hold its keys");
  const leftOut: Listing['leftOut'] = { own: [], likely: [] };
  const contents = new Contents();
  const paths: string[] = [];
  let files = 0;

  function visit(within: string, scope: Scope): void {
    const entries = readdirSync(join(folder, within), { withFileTypes: true });
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      if (scope.rules.ignores(entry.name, entry.isDirectory())) continue;
      const path = join(within, entry.name);
      const file = join(folder, path);
      if (entry.name.includes('\uFFFD') && !lstatSync(file, { throwIfNoEntry: false })) {
        throw new MusterError('invalid', `the name of ${path} is not UTF-8`);
      }
      const secret = secretOf(entry, file, path, scope);
      if (secret) {
        leftOut[secret].push(entry.isDirectory() ? `${path}/` : path);
        continue;
      }
      if (entry.isFile()) contents.add({ path, type: 'File', size: lstatSync(file).size });
      else if (entry.isDirectory()) contents.add({ path, type: 'Directory', size: 0 });
      else if (entry.isSymbolicLink())
        contents.add({ path, type: 'SymbolicLink', size: 0, linkpath: readlinkSync(file) });
      // Like git, this passes over sockets, FIFOs and devices.
      else continue;
      paths.push(path);
      if (entry.isDirectory()) visit(path, enter(scope, entry.name));
      else files += 1;
    }
  }

  const secretFolder = isSecretFolder(basename(folder)) ? 'unwanted' : undefined;
  visit('', { rules: IgnoreRules.of(folder), asked: IgnoreRules.of(folder, ['.musterignore']), secretFolder });
  return { folder, paths, files, sizeBytes: contents.sizeBytes, leftOut };
}

function enter({ rules, asked, secretFolder }: Scope, name: string): Scope {
  const own = asked.bringsBack(name, true) ? 'wanted' : 'unwanted';
  return {
    rules: rules.enter(name),
    asked: asked.enter(name),
    secretFolder: isSecretFolder(name) ? own : secretFolder,
  };
}

function secretOf(entry: Dirent, file: string, path: string, scope: Scope): keyof Listing['leftOut'] | undefined {
  if (entry.isDirectory()) return isDataFolder(file) ? 'own' : undefined;
  const found = entry.isFile() ? secretIn(file) : undefined;
  if (found === 'own') return found;
  if (scope.secretFolder === 'wanted' || scope.asked.bringsBack(entry.name, false)) return undefined;
  return scope.secretFolder === 'unwanted' || hasSecretName(path) ? 'likely' : found;
}
