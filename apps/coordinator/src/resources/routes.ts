import { applyManifests, deleteResource, getResource, listResources } from '@muster/api';
import type { Engine } from '@muster/engine';
import {
  type Access,
  applyQuerySchema,
  collectionPath,
  errorBodySchema,
  type Kind,
  kinds,
  listQuerySchema,
  type Manifest,
  manifestQuerySchema,
  MusterError,
  parseDurationMs,
  problemError,
  type Reference,
  type Resource,
  waitQuerySchema,
} from '@muster/model';
import type { SqliteStore } from '@muster/store';
import type { FastifyInstance, FastifyReply, FastifyRequest, FastifySchema } from 'fastify';
import * as z from 'zod';
import { requireMayApply, rightsOf } from '../access/caller.ts';
import { mayRead, visibleTo } from '../access/visibility.ts';
import type { Uploads } from '../uploads/uploads.ts';
import { refuseForgottenJobs } from '../work/forgotten-jobs.ts';
import type { ClaimWaits } from './claim-waits.ts';

type Parts = { engine: Engine; waits: ClaimWaits; uploads: Uploads; store: SqliteStore };
type WaitQuery = z.infer<typeof waitQuerySchema>;
type Path = Omit<Reference, 'kind'>;
type Put = { Params: Path; Querystring: z.infer<typeof manifestQuerySchema> & WaitQuery; Body: Manifest };

/** List, get, put and delete, as far as the kind has them. */
export function addResourceRoutes(app: FastifyInstance, kind: Kind, parts: Parts): void {
  const { engine, waits } = parts;
  const { plural, namespaced, deletable, schema, manifest } = kinds[kind];
  const scope = z.object(namespaced ? { namespace: z.string() } : {});
  const collection = collectionPath(kind, ':namespace');
  const writer = namespaced ? 'operator' : 'admin';
  const describe = (
    summary: string,
    access: Access,
    response: z.ZodType,
    rest: FastifySchema,
  ): { config: { access: Access }; schema: FastifySchema } => ({
    config: { access },
    schema: { summary, tags: [plural], response: { 200: response, default: errorBodySchema }, ...rest },
  });

  const list = (url: string, summary: string, params: z.ZodType): void => {
    app.get<{ Params: Partial<Path>; Querystring: z.infer<typeof listQuerySchema> }>(
      url,
      describe(summary, 'viewer', z.object({ items: z.array(schema) }), { params, querystring: listQuerySchema }),
      ({ params, query, caller }) => ({
        items: visibleTo(caller, engine.fleet, listResources(engine.fleet, kind, { ...params, ...query })),
      }),
    );
  };
  list(collection, `List ${plural}`, scope);
  if (namespaced) list(collectionPath(kind), `List ${plural} in every namespace`, z.object({}));

  const item = `${collection}/:name`;
  const params = scope.extend({ name: z.string() });
  const one = kind.toLowerCase();
  const waitShape = kind === 'Claim' ? waitQuerySchema.shape : {};
  const settled = <R extends Resource | undefined>(
    resource: R,
    { wait }: WaitQuery,
    reply: FastifyReply,
  ): R | Promise<Resource> =>
    resource?.kind === 'Claim' && wait !== undefined ? waits.settled(resource, parseDurationMs(wait), reply) : resource;

  app.get<{ Params: Path; Querystring: WaitQuery }>(
    item,
    describe(`Get one ${one}`, 'viewer', schema, { params, querystring: z.object(waitShape) }),
    ({ params: path, query, caller }, reply) => {
      const { fleet } = engine;
      const reference = { kind, ...path };
      // As if it did not exist.
      if (!mayRead(caller, fleet, reference)) throw new MusterError('notFound', `${one} ${path.name} not found`);
      return settled(visibleTo(caller, fleet, [getResource(fleet, reference)])[0], query, reply);
    },
  );
  if (deletable) {
    app.delete<{ Params: Path }>(
      item,
      describe(`Delete one ${one}`, writer, schema, {
        params,
        querystring: applyQuerySchema.strip(),
      }),
      (request) => request.commit(deleteResource({ kind, ...request.params })),
    );
  }
  if (manifest) {
    app.put<Put>(
      item,
      {
        ...describe(`Create or update one ${one}`, writer, schema, {
          params,
          querystring: manifestQuerySchema.extend(waitShape),
          body: manifest,
        }),
        preValidation: async (request) => defaultNamespaceToPath(request),
      },
      async (request, reply) => settled(await put(parts, request), request.query.dryRun ? {} : request.query, reply),
    );
  }
}

const withMetadata = z.looseObject({ metadata: z.looseObject({}) });

function defaultNamespaceToPath(request: FastifyRequest<{ Params: Path }>): void {
  const { namespace } = request.params;
  const { data } = withMetadata.safeParse(request.body);
  if (data && namespace !== undefined) request.body = { ...data, metadata: { namespace, ...data.metadata } };
}

async function put({ engine, uploads, store }: Parts, request: FastifyRequest<Put>): Promise<Resource | undefined> {
  const { params: path, body: manifest, caller } = request;
  const metadata: Path = manifest.metadata;
  const mismatches = (['namespace', 'name'] as const)
    .filter((field) => metadata[field] !== path[field])
    .map((field) => ({ path: ['metadata', field], message: `differs from "${path[field]}" in the URL` }));
  if (mismatches.length > 0) throw problemError('invalid', mismatches);

  try {
    requireMayApply(caller, engine.fleet, [manifest]);
    uploads.requireFor([manifest]);
    if (!request.query.again) refuseForgottenJobs(store, engine.fleet, [manifest]);
    const [applied] = await request.commit(applyManifests([manifest], rightsOf(caller)));
    return applied?.resource;
  } catch (error) {
    if (!(error instanceof MusterError) || error.problems.length === 0) throw error;
    // The body here is the manifest itself, not `items[0]`.
    const problems = error.problems.map(({ path: [, , ...field], message }) => ({ path: field, message }));
    throw problemError(error.code, problems);
  }
}
