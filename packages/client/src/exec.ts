import type { Readable, Writable } from 'node:stream';
import {
  EXEC_CHANNELS,
  EXEC_PATH,
  type ExecResult,
  type ExecStart,
  errorBodySchema,
  limits,
  MusterError,
} from '@muster/model';
import type { WebSocket } from 'ws';
import type { Endpoint } from './endpoint.ts';
import { framesOf } from './socket.ts';

export interface ExecOptions extends ExecStart {
  namespace?: string;
  /** Without one, the command's input is empty. */
  stdin?: Readable | undefined;
  /** Neither is ended. The command waits while they are full. */
  stdout: Writable;
  stderr: Writable;
  signal?: AbortSignal;
}

export async function exec(endpoint: Endpoint, pod: string, options: ExecOptions): Promise<ExecResult> {
  const { command, timeoutSeconds, namespace, stdin, stdout, stderr, signal } = options;
  let failInput: unknown;
  const onOpen = (socket: WebSocket): void => {
    socket.send(JSON.stringify({ command, timeoutSeconds }));
    sendInput(socket, stdin).catch((error: unknown) => {
      failInput = error;
      socket.terminate();
    });
  };
  const frames = framesOf(endpoint, { path: EXEC_PATH, query: { namespace, pod }, signal, onOpen });
  try {
    for await (const [frame, isBinary] of frames) {
      if (!isBinary) return resultOf(frame);
      await write(frame[0] === EXEC_CHANNELS.stderr ? stderr : stdout, frame.subarray(1), signal);
    }
  } catch (error) {
    throw failInput ?? error;
  }
  throw new MusterError('internal', 'the command gave no result');
}

function write(sink: Writable, bytes: Buffer, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = (): void => reject(signal?.reason);
    signal?.addEventListener('abort', abort);
    sink.write(bytes, (error) => {
      signal?.removeEventListener('abort', abort);
      if (error) reject(error);
      else resolve();
    });
  });
}

function resultOf(frame: Buffer): ExecResult {
  const last = JSON.parse(frame.toString()) as ExecResult | { error: unknown };
  if (!('error' in last)) return last;
  const { code, message, problems } = errorBodySchema.parse(last.error);
  throw new MusterError(code, message, { problems });
}

async function sendInput(socket: WebSocket, stdin: Readable | undefined): Promise<void> {
  for await (const chunk of stdin?.iterator({ destroyOnReturn: false }) ?? []) {
    const bytes = Buffer.from(chunk as Buffer | string);
    for (let at = 0; at < bytes.length; at += limits.execFrameBytes) {
      const failure = await new Promise((sent) => socket.send(bytes.subarray(at, at + limits.execFrameBytes), sent));
      // The command has ended without reading it all.
      if (failure) return;
    }
  }
  socket.send(Buffer.alloc(0), () => {});
}
