import { applyManifests, askWhy, type ControlPlane, evictPod, findPod, releasePods, renewClaim } from '@muster/api';
import type { Runtime } from '@muster/engine';
import { MusterError, routes } from '@muster/model';
import type { SqliteStore } from '@muster/store';
import type { FastifyInstance } from 'fastify';
import { requireMayApply, rightsOf } from '../access/caller.ts';
import type { Uploads } from '../uploads/uploads.ts';
import { refuseForgottenJobs } from './forgotten-jobs.ts';

export function addWorkRoutes(
  app: FastifyInstance,
  { engine, agents }: ControlPlane,
  { uploads, store }: { uploads: Uploads; store: SqliteStore },
  kubernetes: Runtime | undefined,
): void {
  app.serve(routes.apply, async ({ body, query, caller, commit }) => {
    requireMayApply(caller, engine.fleet, body.items);
    uploads.requireFor(body.items);
    if (!query.again) refuseForgottenJobs(store, engine.fleet, body.items);
    return { items: await commit(applyManifests(body.items, rightsOf(caller))) };
  });

  app.serve(routes.readLog, async ({ params, query, caller }) => {
    const pod = findPod(engine.fleet, { kind: 'Pod', ...params });
    const runtime = { process: agents, kubernetes }[pod.runtime];
    if (!runtime)
      throw new MusterError('unavailable', 'the log is in Kubernetes, and serve was not given --kubeconfig');
    const chunk =
      pod.state === 'pending'
        ? { base64: '', offset: query.offset, ended: false }
        : await runtime.readLog(pod, query.offset, caller.role === 'admin' || caller.users.includes('root'));
    return { ...chunk, nextOffset: chunk.offset + Buffer.byteLength(chunk.base64, 'base64') };
  });

  app.serve(routes.explainJob, ({ params }) => engine.dryRun(askWhy({ kind: 'Job', ...params })));
  app.serve(routes.evictPod, ({ params, commit }) => commit(evictPod({ kind: 'Pod', ...params })));
  app.serve(routes.releasePods, ({ params, body, commit }) =>
    commit(releasePods({ kind: 'Claim', ...params }, body.pods)),
  );
  app.serve(routes.renewClaim, ({ params, body, commit }) =>
    commit(renewClaim({ kind: 'Claim', ...params }, body.ttlSeconds * 1000)),
  );
}
