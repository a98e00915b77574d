import { createReadStream } from 'node:fs';
import { getBOMEncoding, TextDecoder } from '@exodus/bytes/encoding-lite.js';
import { limits, messageOf, MIB, MusterError, quietly } from '@muster/model';

export const SIZE_LIMIT = `the limit of ${limits.bodyBytes / MIB} MiB`;

/** Ends the reading of a file, for a problem that makes the rest meaningless. */
export class UnreadableError extends Error {
  readonly line: number | undefined;

  constructor(message: string, line?: number) {
    super(message);
    this.line = line;
  }
}

/** Any failure, of `interpret` too, names the file. */
export async function readFileAs<T>(file: string, interpret: (text: string) => T): Promise<T> {
  try {
    return interpret(await readText(createReadStream(file)));
  } catch (cause) {
    throw new MusterError('invalid', `${file}: ${messageOf(cause)}`, { cause });
  }
}

/** Reads text that a person saved, with `\n` ending every line. It is UTF-8, or UTF-16 with a byte order mark. */
export async function readText(stream: AsyncIterable<Buffer>): Promise<string> {
  const bytes = await readBytes(stream);
  const encoding = getBOMEncoding(bytes) ?? 'utf-8';
  const valid = quietly(() => new TextDecoder(encoding, { fatal: true }).decode(bytes));
  const text = (valid ?? new TextDecoder(encoding).decode(bytes)).replace(/\r\n?/g, '\n');
  // oxlint-disable-next-line no-control-regex -- NUL is valid in every encoding, and in no text.
  const damagedAt = text.search(valid === undefined ? /[\0\uFFFD]/ : /\0/);
  if (damagedAt < 0) return text;
  const line = text.slice(0, damagedAt).split('\n').length;
  throw new UnreadableError('holds bytes that are not text; save the file as UTF-8', line);
}

async function readBytes(stream: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let sizeBytes = 0;
  try {
    for await (const chunk of stream) {
      sizeBytes += chunk.length;
      if (sizeBytes > limits.bodyBytes) break;
      chunks.push(chunk);
    }
  } catch (error) {
    throw new UnreadableError(`cannot be read: ${messageOf(error)}`);
  }
  if (sizeBytes > limits.bodyBytes) throw new UnreadableError(`is larger than ${SIZE_LIMIT}`);
  return Buffer.concat(chunks);
}
