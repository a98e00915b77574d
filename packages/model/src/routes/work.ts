import * as z from 'zod';
import { appliedSchema, manifestQuerySchema } from '../api.ts';
import { claimSchema, podNamesSchema } from '../claim.ts';
import { execRequestSchema, execResponseSchema } from '../exec.ts';
import { limits } from '../limits.ts';
import { podSchema } from '../pod.ts';
import { stoppingItsList } from '../problems.ts';
import { whySchema } from '../queue.ts';
import { manifestSchema } from '../resource.ts';
import { route } from './route.ts';

/** Jobs, pods and claims. */
export const workRoutes = {
  apply: route('POST', '/apply', {
    summary: 'Create or update many resources, all or none',
    access: 'operator',
    query: manifestQuerySchema,
    body: z.preprocess(
      (body: unknown) => (Array.isArray(body) ? { items: body } : body),
      z.strictObject({
        items: z
          .array(z.unknown())
          .min(1)
          .max(limits.resourcesPerApply)
          .pipe(z.array(stoppingItsList(manifestSchema))),
      }),
    ),
    response: z.object({ items: z.array(appliedSchema) }),
  }),
  readLog: route('GET', '/namespaces/:namespace/pods/:name/log', {
    summary: "Read part of a pod's log from its host",
    access: 'viewer',
    query: z.strictObject({ offset: z.coerce.number().int().min(0).default(0) }),
    response: z.object({
      base64: z.string().describe('Empty at the end of the log'),
      offset: z.int().describe('Where the bytes start: past the offset asked for when older output was dropped'),
      nextOffset: z.int(),
      ended: z.boolean().describe('The pod has ended and these are the last bytes'),
    }),
  }),
  exec: route('POST', '/namespaces/:namespace/pods/:name/exec', {
    summary: 'Run a command in a pod, and wait for it',
    access: 'operator',
    body: execRequestSchema,
    response: execResponseSchema,
  }),
  explainJob: route('GET', '/namespaces/:namespace/jobs/:name/why', {
    summary: "A job's place in the queue, what rules hosts out, and what would let it start",
    access: 'viewer',
    response: whySchema,
  }),
  evictPod: route('POST', '/namespaces/:namespace/pods/:name/evict', {
    summary: "Replace a pool's pod as soon as no claim holds it",
    access: 'operator',
    response: podSchema,
  }),
  releasePods: route('POST', '/namespaces/:namespace/claims/:name/release', {
    summary: "Give back some of a claim's pods; refused if it never held one of them",
    access: 'operator',
    body: z.strictObject({ pods: podNamesSchema.min(1) }),
    response: claimSchema,
  }),
  renewClaim: route('POST', '/namespaces/:namespace/claims/:name/renew', {
    summary: "Make a claim expire this long from now, by the coordinator's clock",
    access: 'operator',
    body: z.strictObject({ ttlSeconds: z.number().positive().max(1e9) }),
    response: claimSchema,
  }),
};
