import { createReadStream } from 'node:fs';
import type { Engine } from '@muster/engine';
import { type FleetView, templateOf } from '@muster/fleet';
import {
  AGENT_UPLOADS_PATH,
  limits,
  MIB,
  MusterError,
  routes,
  type UploadName,
  uploadParamsSchema,
  uploadSchema,
} from '@muster/model';
import type { FastifyInstance } from 'fastify';
import * as z from 'zod';
import { turns } from '../floods/turns.ts';
import type { Uploads } from './uploads.ts';

/** A thousand hosts fetching at once would crowd out heartbeats, and none would finish sooner. */
const FETCHES_AT_ONCE = 16;
/** A host that has stopped reading gives up its turn. */
const STALLED_MS = 20_000;

export function addUploadRoutes(app: FastifyInstance, engine: Engine, uploads: Uploads): void {
  app.serve(routes.listUploads, ({ params }) => uploads.list(engine.fleet, params.namespace));
  app.serve(routes.deleteUpload, ({ params }) => uploads.delete(engine.fleet, params));
  app.serve(routes.getUpload, ({ params }) => uploads.status(params));
  app.serve(routes.completeUpload, ({ params }) => uploads.complete(params));

  // Parts, because no request may take more than a minute to arrive.
  void app.register(async (raw) => {
    raw.removeAllContentTypeParsers();
    raw.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, body, done) => done(null, body));
    const schema = {
      summary: `Send up to ${limits.bodyBytes / MIB} MiB of a .tar.gz, as the raw body`,
      params: uploadParamsSchema,
      querystring: z.strictObject({ offset: z.coerce.number().int().min(0).default(0) }),
      response: { 200: uploadSchema },
    };
    raw.put<{ Params: UploadName; Querystring: { offset: number }; Body: Buffer | undefined }>(
      routes.getUpload.path,
      { config: { access: 'operator', audited: false, keepsBody: true }, schema },
      ({ params, query, body = Buffer.alloc(0) }) => uploads.write(params, query.offset, body),
    );
  });

  const awaitTurn = turns(FETCHES_AT_ONCE);
  const schema = { summary: 'Fetch the upload of a pod on this host', params: uploadParamsSchema };
  app.get<{ Params: UploadName }>(
    `${AGENT_UPLOADS_PATH}/:namespace/:hash`,
    { config: { access: 'host' }, exposeHeadRoute: false, schema },
    async ({ params, caller }, reply) => {
      if (!runsPodOf(engine.fleet, caller.name, params)) {
        throw new MusterError('forbidden', `host ${caller.name} has no pod that uses this upload`);
      }
      const { complete, sizeBytes } = uploads.status(params);
      if (!complete) throw new MusterError('notFound', 'the coordinator lacks it; send it again with "muster upload"');
      await awaitTurn(reply.raw);
      if (reply.raw.destroyed) return reply.hijack();
      reply.raw.setTimeout(STALLED_MS, () => reply.raw.destroy());
      reply.type('application/gzip').header('content-length', sizeBytes);
      return createReadStream(uploads.fileOf(params));
    },
  );
}

function runsPodOf(fleet: FleetView, host: string, { namespace, hash }: UploadName): boolean {
  return fleet.holdersByHost
    .get(host)
    .some((pod) => pod.namespace === namespace && templateOf(fleet, pod)?.upload === hash);
}
