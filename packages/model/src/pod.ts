import * as z from 'zod';
import { resourceShape } from './envelope.ts';

export const podStatusSchema = z.object({
  phase: z.enum(['Pending', 'Waiting', 'Running', 'Stopping', 'Abandoned', 'Succeeded', 'Failed', 'Stopped']),
  reason: z.string(),
  ready: z.boolean(),
  rank: z.int(),
  attempt: z.int().describe('0, as is the rank, for a pod of a pool'),
  host: z.string(),
  address: z.string(),
  port: z.int(),
  ports: z.record(z.string(), z.int()).describe('By name: `main`, which is `port`, and those of the template'),
  chips: z.array(z.int()),
  simulated: z.boolean().describe('Whether the chips are simulated'),
  exitCode: z.int().nullable(),
  holdsName: z.boolean().optional().describe('Set on an abandoned pod that a new job of the name still waits for'),
});
export type PodStatus = z.infer<typeof podStatusSchema>;

export const namedPodSchema = podStatusSchema.extend({ name: z.string() });
export type NamedPod = z.infer<typeof namedPodSchema>;

/** `Spares` is a job as the owner of its spares and successors. A repair or a burn-in belongs to its host. */
export const ownerKindSchema = z.enum(['Job', 'Pool', 'Spares', 'Host']);

export const podSchema = z.object({
  ...resourceShape('Pod'),
  spec: z.object({
    owner: z.object({ kind: ownerKindSchema, name: z.string(), uid: z.string() }),
    claim: z.string().nullable().describe('The claim that holds it'),
    instanceSet: z.object({ name: z.string(), uid: z.string() }).nullable().describe('That of its job'),
  }),
  status: podStatusSchema,
});
export type Pod = z.infer<typeof podSchema>;
