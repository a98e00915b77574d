import { createReadStream } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { limits, messageOf, MIB, MusterError } from '@muster/model';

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

/** Reads text that a person saved, with `\n` ending every line. */
export async function readText(stream: AsyncIterable<Buffer>): Promise<string> {
  const text = legacyHookDecode(await readBytes(stream)).replace(/\r\n?/g, '\n');
  const damaged = [text.indexOf('\uFFFD'), text.indexOf('\0')].filter((offset) => offset >= 0);
  if (damaged.length === 0) return text;
  const line = text.slice(0, Math.min(...damaged)).split('\n').length;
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
