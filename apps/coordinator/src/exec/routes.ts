import { PassThrough, Writable } from 'node:stream';
import { limits, routes } from '@muster/model';
import type { FastifyInstance } from 'fastify';
import type { Credentials } from '../access/credentials.ts';
import type { RunExec } from './run.ts';

/** Exec as one request and one answer. The command is killed if the caller hangs up or its token is revoked. */
export function addExecRoutes(app: FastifyInstance, credentials: Credentials, run: RunExec): void {
  app.serve(routes.exec, async ({ params, body: { stdin, encoding, ...start }, caller, reply, commit }) => {
    const [stdout, stderr] = [new Capture(), new Capture()];
    const over = new AbortController();
    const stopWatching = credentials.whenInvalid(caller, () => over.abort());
    reply.raw.on('close', () => over.abort());
    const result = await run({
      ...start,
      pod: params,
      caller,
      ip: reply.request.ip,
      commit,
      stdin: new PassThrough().end(Buffer.from(stdin, encoding)),
      stdout,
      stderr,
      signal: over.signal,
    }).finally(stopWatching);
    const truncated = stdout.truncated || stderr.truncated;
    return { ...result, stdout: stdout.text(encoding), stderr: stderr.text(encoding), truncated };
  });
}

/** Keeps the start of a stream, and takes the rest without waiting. */
class Capture extends Writable {
  readonly #chunks: Buffer[] = [];
  #bytes = 0;

  get truncated(): boolean {
    return this.#bytes > limits.execOutputBytes;
  }

  text(encoding: BufferEncoding): string {
    return Buffer.concat(this.#chunks).toString(encoding, 0, limits.execOutputBytes);
  }

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    if (!this.truncated) this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    done();
  }
}
