import { ownNameOfJob, type Touched } from '@muster/api';
import type { Engine } from '@muster/engine';
import { limits, parse, type Resource, type WatchMessage, watchQuerySchema } from '@muster/model';
import type { WebSocket } from 'ws';
import { requireNamespace } from '../access/caller.ts';
import { endWhenSilent } from '../floods/sockets.ts';
import type { Unread } from '../floods/unread.ts';
import type { SocketRoute } from '../web-sockets.ts';
import { ChangeLog, RESUMABLE_FOR_MS } from './change-log.ts';
import { type Audience, changesFor, snapshotFor } from './messages.ts';

/** A watcher with this much unsent is sent nothing more until it has read it. */
const BACKLOG_BYTES = 256 * 1024;
/** The share of the coordinator's time that sending changes may take. Past it, commits are sent together. */
const TIME_SHARE = 0.04;
const BURST_MS = 50;
const LONGEST_DELAY_MS = 1000;
/** After a restart every dashboard wants the same snapshot at once, and a large fleet's takes long to make. */
const SNAPSHOT_SHARED_MS = 2000;

/** What brings a watcher up to a revision. There is no frame when nothing concerns it. */
interface Update {
  readonly revision: number;
  readonly frame: Buffer | undefined;
}

interface Watcher extends Audience {
  readonly socket: WebSocket;
  /** The same for all who get the same messages. */
  readonly audienceKey: string;
  /** What it has been sent is as of this revision; -1 before its snapshot. */
  revision: number;
}

/** A snapshot of the resources that pass a filter, then their changes. Nothing is queued for any watcher. */
export function watchStream(engine: Engine, unread: Unread): SocketRoute {
  const watchers = new Set<Watcher>();
  const log = new ChangeLog(engine);
  const snapshots = new Map<string, Update>();
  let lastWatchedAt = -Infinity;
  /** When the time spent so far will have been earned. */
  let paidUntil = 0;
  let timer: NodeJS.Timeout | undefined;

  engine.onCommit((commit) => {
    if (watchers.size === 0 && performance.now() - lastWatchedAt > RESUMABLE_FOR_MS) return log.forget();
    log.record(commit);
    catchUpSoon();
  });

  function catchUpSoon(): void {
    if (timer) return;
    const delayMs = paidUntil - performance.now() - BURST_MS / TIME_SHARE;
    if (delayMs > 0) timer = setTimeout(catchUpAll, delayMs).unref();
    else catchUpAll();
  }

  function catchUpAll(): void {
    timer = undefined;
    const startedAt = performance.now();
    catchUp(watchers);
    const now = performance.now();
    const paid = Math.max(paidUntil, startedAt) + (now - startedAt) / TIME_SHARE;
    paidUntil = Math.min(paid, now + BURST_MS / TIME_SHARE + LONGEST_DELAY_MS);
  }

  function catchUp(some: Iterable<Watcher>): void {
    const views = new Map<Touched, Resource | undefined>();
    const viewOf = (touched: Touched): Resource | undefined => memo(views, touched, () => touched.view());
    const missed = new Map<number, Touched[] | undefined>();
    const updates = new Map<string, Update>();
    for (const watcher of some) {
      const { socket, revision, audienceKey } = watcher;
      if (revision === engine.revision || socket.bufferedAmount > BACKLOG_BYTES) continue;
      const { frame, revision: reached } = memo(updates, `${revision} ${audienceKey}`, () => {
        const touched = memo(missed, revision, () => log.since(revision));
        return touched ? updateOf(changesFor(engine, watcher, touched, viewOf)) : snapshotOf(watcher);
      });
      watcher.revision = reached;
      if (frame) send(watcher, frame);
    }
  }

  function send(watcher: Watcher, frame: Buffer): void {
    const markRead = frame.length > BACKLOG_BYTES ? unread.add(watcher.caller, frame) : undefined;
    watcher.socket.send(frame, { binary: false }, () => {
      markRead?.();
      if (watcher.revision !== engine.revision) catchUpSoon();
    });
  }

  function updateOf(message: WatchMessage | undefined): Update {
    return { revision: engine.revision, frame: message && Buffer.from(JSON.stringify(message)) };
  }

  function snapshotOf(watcher: Watcher): Update {
    const { audienceKey, query } = watcher;
    const shared = snapshots.get(audienceKey);
    if (shared && log.since(shared.revision)) return shared;
    const snapshot = updateOf(snapshotFor(engine, watcher));
    if (query.brief && (snapshot.frame?.length ?? 0) > BACKLOG_BYTES) {
      snapshots.set(audienceKey, snapshot);
      setTimeout(() => snapshots.delete(audienceKey), SNAPSHOT_SHARED_MS).unref();
    }
    return snapshot;
  }

  function serve(audience: Audience, socket: WebSocket): void {
    const { since = -1, ...filter } = audience.query;
    const audienceKey = JSON.stringify([filter, audience.caller.namespaces]);
    const watcher = { ...audience, socket, audienceKey, revision: since };
    watchers.add(watcher);
    endWhenSilent(socket);
    socket.on('close', () => {
      watchers.delete(watcher);
      lastWatchedAt = performance.now();
    });
    catchUp([watcher]);
  }

  return {
    // Watchers have nothing to say.
    maxFrameBytes: 1024,
    sockets: { most: limits.socketsPerToken, loser: 'newest' },
    access: 'viewer',
    accept(caller, parameters) {
      const query = parse(watchQuerySchema, Object.fromEntries(parameters));
      requireNamespace(caller, query.namespace);
      unread.requireRoom(caller);
      if (query.name !== undefined && query.kind?.join() === 'Job') query.name = ownNameOfJob(engine.fleet, query);
      return (socket) => serve({ caller, query }, socket);
    },
  };
}

function memo<K, V>(known: Map<K, V>, key: K, compute: () => V): V {
  if (!known.has(key)) known.set(key, compute());
  return known.get(key) as V;
}
