// Records who changed what. A route need do nothing to be covered.
import { isDeepStrictEqual } from 'node:util';
import type { Command, Engine } from '@muster/engine';
import {
  type ChipRecord,
  type EventAction,
  eventHappened,
  FLEET,
  type FleetView,
  type Subject,
  tell,
  type Write,
} from '@muster/fleet';
import { kinds, kindSchema } from '@muster/model';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import type { Caller } from './caller.ts';

const KINDS_BY_PLURAL = new Map<string, string>([
  ...kindSchema.options.map((kind) => [kinds[kind].plural, kind] as const),
  // The tables that are not named after a kind's plural.
  ['policies', 'HealthPolicy'],
  ['tokens', 'Token'],
  ['secrets', 'Secret'],
]);

/** Gives requests their `commit`, which stores a change and its record in one transaction, or only rehearses it. */
export function auditChanges(app: FastifyInstance, engine: Engine): void {
  const recorded = new WeakSet<FastifyRequest>();

  app.decorateRequest('commit', async function <T>(this: FastifyRequest, command: Command<T>): Promise<T> {
    recorded.add(this);
    if ((this.query as { dryRun?: unknown }).dryRun === true) return engine.dryRun(command);
    return engine.request((world) => {
      const outcome = command(world);
      const writes = outcome.plan.filter((action) => action.type === 'write');
      return { ...outcome, plan: [...outcome.plan, ...entriesFor(this, world.fleet, writes)] };
    });
  });

  // A change that is not in the database, such as resetting the breaker, is recorded once it has been made.
  app.addHook('onSend', (request, reply, _payload, done) => {
    const isChange =
      !['GET', 'HEAD'].includes(request.method) &&
      reply.statusCode < 300 &&
      request.routeOptions.config.audited !== false;
    if (isChange && request.caller && !recorded.has(request)) recordCall(engine, request);
    done();
  });
}

export function recordCall(engine: Engine, request: FastifyRequest): void {
  engine.report(`audit ${request.id}`, eventHappened(callEntry(request)));
}

function entriesFor(request: FastifyRequest, fleet: FleetView, writes: Write[]): EventAction[] {
  if (writes.length === 0) return [];
  // What follows from a call about one resource, such as its pods stopping, is told by the events.
  if (request.method !== 'PUT' && subjectInPath(request)) return [callEntry(request)];
  const entries = writes.flatMap((write) => writeEntry(request, fleet, write));
  return entries.length > 0 ? entries : [callEntry(request)];
}

function subjectInPath({ routeOptions, params }: FastifyRequest): Subject | undefined {
  const { hash } = params as { hash?: string };
  const kind = KINDS_BY_PLURAL.get(/(\w+)\/:name\b/.exec(routeOptions.url ?? '')?.[1] ?? '');
  const { namespace, name } = params as Partial<Subject>;
  if (hash !== undefined) return { kind: 'Upload', namespace, name: hash };
  return kind === undefined || name === undefined ? undefined : { kind, namespace, name };
}

function callEntry(request: FastifyRequest): EventAction {
  const { method, routeOptions } = request;
  const isDeletion = method === 'DELETE' && routeOptions.url?.endsWith('/:name');
  const what = routeOptions.schema?.summary ?? `${method} ${routeOptions.url}`;
  return auditEntry(request, subjectInPath(request) ?? FLEET, isDeletion ? 'Deleted' : 'Called', what);
}

/** Names fields and never their values, which may be secrets. */
function writeEntry(request: FastifyRequest, fleet: FleetView, { table, id, row }: Write): EventAction[] {
  const before = fleet[table].get(id);
  const kind = KINDS_BY_PLURAL.get(table.toLowerCase());
  if (kind === undefined) return [];
  const subject = { name: id, ...(row ?? before), kind };
  if (!row) return [auditEntry(request, subject, 'Deleted', 'Deleted')];
  if (!before) return [auditEntry(request, subject, 'Created', 'role' in row ? `Created as ${row.role}` : 'Created')];
  return [auditEntry(request, subject, 'Updated', `Changed ${changedFields(before, row).join(', ')}`)];
}

function changedFields(before: object, after: object): string[] {
  const old = new Map<string, unknown>(Object.entries(before));
  const now = new Map<string, unknown>(Object.entries(after));
  return [...new Set([...old.keys(), ...now.keys()])]
    .filter((field) => !isDeepStrictEqual(old.get(field), now.get(field)))
    .flatMap((field) => {
      const [was, is] = [old.get(field), now.get(field)];
      if (field === 'spec') return changedFields(was ?? {}, is ?? {}).map((each) => `spec.${each}`);
      if (field === 'chips' && Array.isArray(is)) return changedChips(was as ChipRecord[], is as ChipRecord[]);
      return is === null ? `${field} (removed)` : field;
    });
}

function changedChips(before: ChipRecord[], after: ChipRecord[]): string[] {
  return after.flatMap((chip, at) => changedFields(before[at] ?? {}, chip).map((each) => `chip ${chip.id}'s ${each}`));
}

export function auditEntry(
  { caller, ip }: { caller: Caller; ip: string },
  subject: Subject,
  type: string,
  what: string,
): EventAction {
  const { notice } = tell(subject, type, `${what} (from ${ip})`);
  return { type: 'event', notice: { actor: caller.name, ...notice } };
}
