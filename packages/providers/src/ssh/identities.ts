// Key files. ssh reads them itself; this mends what it is strict about, and says why one was of no use.
import { createPrivateKey, randomUUID } from 'node:crypto';
import { copyFileSync, existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { quietly } from '@muster/model';

const PRIVATE_KEY = /^-----BEGIN ((?:\w+ )?PRIVATE KEY)-----$([^]*?)^-----END \1-----$/m;
const OPENSSH_MAGIC = 'openssh-key-v1\0';

/**
 * Copies a key into a private folder if ssh would pass it over for its mode or its line ends, or for being Ed25519 in
 * PKCS#8, which it reads only from 9.6 on. Returns the copy's path, if one is needed.
 */
export function mendedCopyOf(file: string, folder: string): string | undefined {
  const { saved, text, kind } = read(file);
  if (kind === undefined) return undefined;
  const mended = (kind === 'PRIVATE KEY' ? quietly(() => ed25519ForOpenSsh(text)) : undefined) ?? text;
  if (mended === saved && (statSync(file).mode & 0o077) === 0) return undefined;
  const copy = join(folder, randomUUID());
  writeFileSync(copy, mended, { mode: 0o600 });
  for (const ending of ['.pub', '-cert.pub']) if (existsSync(file + ending)) copyFileSync(file + ending, copy + ending);
  return copy;
}

/** What to say when the host accepts none of the keys. */
export function refusalOf(user: string, keyFiles: readonly string[], hasAgent: boolean): string {
  const files = [...new Set(keyFiles)].filter((file) => existsSync(file));
  const flaws = files.map(flawOf);
  const tried = [...files.filter((_file, at) => flaws[at] === undefined), ...(hasAgent ? ['ssh-agent'] : [])];
  const outcome =
    tried.length > 0
      ? `no key was accepted for the user ${user} (tried ${tried.join(', ')})`
      : `there is no key to log in with as ${user}; name one with --identity, or start ssh-agent`;
  return [outcome, ...flaws.filter(Boolean)].join('; ');
}

function flawOf(file: string): string | undefined {
  const { text, kind, body } = read(file);
  if (text.startsWith('PuTTY')) return `${file} is PuTTY's; convert it with puttygen -O private-openssh`;
  if (kind === undefined) return `${file} is not a private key`;
  const isLocked =
    kind === 'OPENSSH PRIVATE KEY'
      ? !Buffer.from(body, 'base64').includes(`${OPENSSH_MAGIC}\0\0\0\u0004none`)
      : /ENCRYPTED/.test(text);
  return isLocked ? `${file} has a passphrase, so give it to ssh-agent with ssh-add` : undefined;
}

function read(file: string): { saved: string; text: string; kind: string | undefined; body: string } {
  // A pipe can be read only once, and that is for ssh.
  const saved = quietly(() => (statSync(file).isFile() ? readFileSync(file, 'utf8') : '')) ?? '';
  const text = `${saved.trim().replaceAll('\r\n', '\n')}\n`;
  const [, kind, body = ''] = PRIVATE_KEY.exec(text) ?? [];
  return { saved, text, kind, body };
}

/** The layout is that of OpenSSH's PROTOCOL.key. */
function ed25519ForOpenSsh(pem: string): string | undefined {
  const { crv, d = '', x = '' } = createPrivateKey(pem).export({ format: 'jwk' });
  if (crv !== 'Ed25519') return undefined;
  const [seed, point] = [Buffer.from(d, 'base64url'), Buffer.from(x, 'base64url')];
  const publicKey = fields('ssh-ed25519', point);
  const padding = Buffer.from([1, 2, 3, 4, 5]);
  const secret = Buffer.concat([Buffer.alloc(8), publicKey, fields(Buffer.concat([seed, point]), ''), padding]);
  const header = Buffer.concat([Buffer.from(OPENSSH_MAGIC), fields('none', 'none', ''), Buffer.from([0, 0, 0, 1])]);
  const body = Buffer.concat([header, fields(publicKey, secret)]).toString('base64');
  return `-----BEGIN OPENSSH PRIVATE KEY-----\n${body}\n-----END OPENSSH PRIVATE KEY-----\n`;
}

/** Each after its length, which is under 256 here. */
function fields(...values: (string | Buffer)[]): Buffer {
  return Buffer.concat(values.flatMap((value) => [Buffer.from([0, 0, 0, value.length]), Buffer.from(value)]));
}
