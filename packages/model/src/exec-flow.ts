import type { Readable, Writable } from 'node:stream';
import { type AgentMessageOf, PROTOCOL_VERSION as v } from './agent-protocol.ts';

const CHUNK_BYTES = 64 * 1024;
/** The most that is ever queued ahead of a heartbeat, and the most that one slow reader makes the other end hold. */
const WINDOW_BYTES = 256 * 1024;
/** What a message counts for besides its bytes, so that many small ones fill a window too. */
const OVERHEAD_BYTES = 256;

export type ExecFlowMessage = AgentMessageOf<'execData' | 'execCredit'>;
type StreamName = AgentMessageOf<'execData'>['stream'];

export interface ExecEnds {
  sources: Partial<Record<StreamName, Readable>>;
  sinks: Partial<Record<StreamName, Writable>>;
}

interface Channel extends ExecEnds {
  /** Sent, and not yet taken by the reader at the other end. */
  unreadBytes: number;
  /** Received, and not yet taken by a sink. */
  bufferedBytes: number;
}

/**
 * Carries the streams of all the commands on one agent's connection, and is the same at both ends. One window bounds
 * what is in transit, and one for each command what waits for its reader, so a stalled reader holds up nobody else.
 */
export class ExecFlow {
  readonly #send: (message: ExecFlowMessage) => void;
  readonly #channels = new Map<number, Channel>();
  #inTransitBytes = 0;

  constructor(send: (message: ExecFlowMessage) => void) {
    this.#send = send;
  }

  /** Returns how to let go of the streams. */
  attach(execId: number, ends: ExecEnds): () => void {
    this.#channels.set(execId, { ...ends, unreadBytes: 0, bufferedBytes: 0 });
    const pump = (): void => this.#pump();
    for (const [stream, source] of sourcesOf(ends)) {
      source.on('readable', pump).once('end', () => {
        if (this.#channels.has(execId)) this.#send({ v, type: 'execData', execId, stream, base64: '' });
      });
    }
    return () => {
      this.#channels.delete(execId);
      for (const [, source] of sourcesOf(ends)) source.off('readable', pump);
    };
  }

  /** Throws if the other end has overrun a window. */
  receive(message: ExecFlowMessage): void {
    if (message.type === 'execData') return this.#deliver(message);
    const channel = this.#channels.get(message.execId ?? NaN);
    if (channel) channel.unreadBytes -= message.bytes;
    if (message.execId === undefined) this.#inTransitBytes -= message.bytes;
    this.#pump();
  }

  #deliver({ execId, stream, base64 }: AgentMessageOf<'execData'>): void {
    const channel = this.#channels.get(execId);
    const sink = channel?.sinks[stream];
    if (base64 === '') return void sink?.end();
    const chunk = Buffer.from(base64, 'base64');
    const bytes = chunk.length + OVERHEAD_BYTES;
    this.#send({ v, type: 'execCredit', bytes });
    if (!channel || !sink?.writable) return;
    if (channel.bufferedBytes >= WINDOW_BYTES) throw new Error('it sent more of a stream than it was allowed');
    channel.bufferedBytes += bytes;
    sink.write(chunk, () => {
      channel.bufferedBytes -= bytes;
      if (this.#channels.has(execId)) this.#send({ v, type: 'execCredit', execId, bytes });
    });
  }

  /** A channel that has sent goes to the back, where this loop comes to it again. */
  #pump(): void {
    for (const [execId, channel] of this.#channels) {
      const { unreadBytes } = channel;
      // Standard error first, which is seldom the bulk.
      for (const [stream, source] of sourcesOf(channel).reverse()) {
        if (this.#inTransitBytes >= WINDOW_BYTES || channel.unreadBytes >= WINDOW_BYTES) break;
        const chunk = source.read(Math.min(source.readableLength, CHUNK_BYTES) || undefined) as Buffer | null;
        if (chunk === null) continue;
        this.#inTransitBytes += chunk.length + OVERHEAD_BYTES;
        channel.unreadBytes += chunk.length + OVERHEAD_BYTES;
        this.#send({ v, type: 'execData', execId, stream, base64: chunk.toString('base64') });
      }
      if (channel.unreadBytes !== unreadBytes && this.#channels.delete(execId)) this.#channels.set(execId, channel);
    }
  }
}

function sourcesOf({ sources }: ExecEnds): [StreamName, Readable][] {
  return Object.entries(sources) as [StreamName, Readable][];
}
