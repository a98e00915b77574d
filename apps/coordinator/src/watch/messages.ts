import { hostBrief, listResources, type Touched } from '@muster/api';
import type { Engine } from '@muster/engine';
import type { HostRecord } from '@muster/fleet';
import {
  type HostBrief,
  type Kind,
  kindSchema,
  type Reference,
  type Resource,
  type WatchMessage,
  type WatchQuery,
} from '@muster/model';
import { type Caller, reaches } from '../access/caller.ts';
import { mayRead, visibleTo } from '../access/visibility.ts';

/** What a watcher asked for, and may see. */
export interface Audience {
  readonly caller: Caller;
  readonly query: WatchQuery;
}

export function snapshotFor(engine: Engine, audience: Audience): WatchMessage {
  const { caller, query } = audience;
  const kinds = query.kind ?? kindSchema.options;
  const items = kinds
    .filter((kind) => !isBrief(kind, query))
    .flatMap((kind) => visibleTo(caller, engine.fleet, listResources(engine.fleet, kind, query)));
  const hosts = kinds.some((kind) => isBrief(kind, query))
    ? [...engine.fleet.hosts.values()].filter(({ id }) => (query.name ?? id) === id)
    : [];
  return { type: 'snapshot', revision: engine.revision, items, ...briefsOf(engine, audience, hosts) };
}

/** Undefined when none of it concerns them. `viewOf` lets several audiences share one view of each resource. */
export function changesFor(
  engine: Engine,
  audience: Audience,
  touched: readonly Touched[],
  viewOf: (touched: Touched) => Resource | undefined,
): WatchMessage | undefined {
  const { caller, query } = audience;
  const items: Resource[] = [];
  const hosts: HostRecord[] = [];
  const deleted: Reference[] = [];
  for (const each of touched) {
    const { reference } = each;
    if (!passes(reference, query) || !mayRead(caller, engine.fleet, reference, each.deletedSlice)) continue;
    const host = isBrief(reference.kind, query) ? engine.fleet.hosts.get(reference.name) : undefined;
    const resource = host ? undefined : viewOf(each);
    if (host) hosts.push(host);
    else if (resource) items.push(resource);
    else deleted.push(reference);
  }
  if (items.length + hosts.length + deleted.length === 0) return undefined;
  const { revision } = engine;
  return {
    type: 'changes',
    revision,
    items: visibleTo(caller, engine.fleet, items),
    deleted,
    ...briefsOf(engine, audience, hosts),
  };
}

function isBrief(kind: Kind, { brief }: WatchQuery): boolean {
  return brief && kind === 'Host';
}

function briefsOf({ fleet }: Engine, { caller, query }: Audience, hosts: HostRecord[]): { hosts?: HostBrief[] } {
  return query.brief
    ? { hosts: hosts.map((host) => hostBrief(fleet, host, (namespace) => reaches(caller, namespace))) }
    : {};
}

/** Hosts are in no namespace, so a namespace does not filter them out. */
function passes({ kind, namespace, name }: Reference, query: WatchQuery): boolean {
  return (
    (query.kind?.includes(kind) ?? true) &&
    (query.name ?? name) === name &&
    (namespace === undefined || (query.namespace ?? namespace) === namespace)
  );
}
