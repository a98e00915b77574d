import { formatBytes, limits, MusterError } from '@muster/model';
import type { Caller } from '../access/caller.ts';

/** What each token has been sent and has not read, all of which is still in this process's memory. */
export class Unread {
  /** By the token's hash: its total, and how many of its clients wait for each message. */
  readonly #byToken = new Map<string, { bytes: number; readers: Map<object, number> }>();

  /** Throws while the token's clients are too far behind to be given more. */
  requireRoom({ hash }: Caller): void {
    if ((this.#byToken.get(hash)?.bytes ?? 0) < limits.unreadBytes) return;
    const limit = formatBytes(limits.unreadBytes);
    throw new MusterError('unavailable', `this token's clients have left more than the limit of ${limit} unread`);
  }

  /** A message that several clients share counts once. Returns what to call when this one has read it, or has gone. */
  add({ hash }: Caller, message: { readonly length: number }): () => void {
    const unread = this.#byToken.get(hash) ?? { bytes: 0, readers: new Map<object, number>() };
    const { readers } = unread;
    this.#byToken.set(hash, unread);
    if (!readers.has(message)) unread.bytes += message.length;
    readers.set(message, (readers.get(message) ?? 0) + 1);
    return () => {
      const left = (readers.get(message) ?? 0) - 1;
      if (left > 0) return void readers.set(message, left);
      readers.delete(message);
      unread.bytes -= message.length;
      if (readers.size === 0) this.#byToken.delete(hash);
    };
  }
}
