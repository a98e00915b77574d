// What an upload leaves out unasked: Muster's own keys always, and likely secrets unless they are asked for.
import { closeSync, existsSync, openSync, readSync } from 'node:fs';
import { basename, join } from 'node:path';
import { KIB, MIB, quietly } from '@muster/model';
import ignore from 'ignore';

/** Enough for a key that follows its chain of certificates. */
const HEAD_BYTES = 16 * KIB;
/** SQLite keeps the text of its schema in the first pages. */
const SCHEMA_BYTES = MIB;

const SECRET_FOLDERS = new Set(['.ssh', '.gnupg', '.aws', '.azure', '.kube']);
const SECRET_NAMES = ignore({ allowRelativePaths: true }).add(
  `*.env .env.* .envrc !*example* !*sample* !*template* !.env.dist
   .netrc .git-credentials .pypirc .npmrc .pgpass .s3cfg .vault-token kaggle.json application_default_credentials.json
   **/.docker/config.json **/huggingface/token **/huggingface/stored_tokens
   kubeconfig *.kubeconfig secrets.yaml secrets.yml secrets.toml secrets.json
   id_rsa id_dsa id_ecdsa id_ed25519 *.p12 *.pfx *.ppk *.token`.split(/\s+/),
);
/** A file that is a key or a cloud's key file, and not a program that mentions one. */
const PRIVATE_KEY = [
  /^\s*(?=-----BEGIN |Bag Attributes)[^]*-----BEGIN [A-Z ]*PRIVATE KEY/,
  /^\s*\{[^]*"private_key":\s*"-----BEGIN /,
];
/** As in a script that sets up a shell. */
const TOKEN_IN_TEXT = /MUSTER_TOKEN\W{1,5}[0-9a-f]{64}|[0-9a-f]{64}\.ca-[0-9a-f]{64}/;
const PINNED_TOKEN = /^\s*\S+\.ca-[0-9a-f]{64}\s*$/;
/** A token of a coordinator without TLS, which looks like any SHA-256. */
const BARE_TOKEN = /^\s*[0-9a-f]{64}\s*$/;
const CHECKSUM_NAME = /^(?!.*token).*(sha\d|\bsha\b|hash|checksum|\bsums?\b|digest|version|upload)/i;

/** Whether it is a coordinator's or an agent's data folder, or the folder that an agent keeps for a pod. */
export function isDataFolder(folder: string): boolean {
  const has = (name: string): boolean => existsSync(join(folder, name));
  if (['muster.db', 'coordinator.lock'].some(has) && ['admin.token', 'secrets.key'].some(has)) return true;
  if (['peers.json', 'pid', 'log', 'work'].every(has)) return true;
  if (!has('credential.json')) return false;
  // Only root can read a root agent's.
  const credential = quietly(() => headOf(join(folder, 'credential.json')));
  return credential === undefined ? has('pods') : isHostCredential(credential);
}

export function isSecretFolder(name: string): boolean {
  return SECRET_FOLDERS.has(name);
}

/** `path` is within the upload. */
export function hasSecretName(path: string): boolean {
  // A folder named .env is a Python environment, so only the last rules look above the file.
  const [parent = '', name = ''] = `/${path}`.split('/').slice(-2);
  return SECRET_NAMES.ignores(['.docker', 'huggingface'].includes(parent) ? `${parent}/${name}` : name);
}

/** `own` is a token, a host's credential, the command's contexts, a database or a backup. */
export function secretIn(file: string): 'own' | 'likely' | undefined {
  // A file that cannot be read is named when it is packed.
  const head = quietly(() => headOf(file)) ?? '';
  if (head.startsWith('SQLite format 3\0'))
    return headOf(file, SCHEMA_BYTES).includes('CREATE TABLE restoreHolds') ? 'own' : undefined;
  if (PINNED_TOKEN.test(head) || isHostCredential(head) || isContexts(head)) return 'own';
  if (BARE_TOKEN.test(head) && !CHECKSUM_NAME.test(basename(file))) return 'own';
  return [...PRIVATE_KEY, TOKEN_IN_TEXT].some((pattern) => pattern.test(head)) ? 'likely' : undefined;
}

function isHostCredential(text: string): boolean {
  return /^\s*\{/.test(text) && /"credential":\s*"[\w-]{32,}"/.test(text) && /"joined":\s*(true|false)/.test(text);
}

function isContexts(text: string): boolean {
  return /^\s*\{/.test(text) && /"contexts":\s*\[/.test(text) && /"url":\s*"[^"]*",\s*"token":\s*"/.test(text);
}

function headOf(file: string, bytes = HEAD_BYTES): string {
  const fd = openSync(file, 'r');
  try {
    const head = Buffer.allocUnsafe(bytes);
    return head.toString('latin1', 0, readSync(fd, head)).replace(/^\xEF\xBB\xBF/, '');
  } finally {
    closeSync(fd);
  }
}
