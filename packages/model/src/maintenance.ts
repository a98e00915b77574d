// What an operator asks of hosts and of Muster's automation.
import * as z from 'zod';
import { faultCodeSchema } from './chip.ts';
import { chipIdSchema, hostNameSchema, labelsSchema, text, timeSchema } from './common.ts';

export const cordonSchema = z.object({
  state: z
    .enum(['Queued', 'Cordoned', 'Draining', 'Drained'])
    .describe('`Queued` waits its turn in a rolling drain, and still takes work as a last choice'),
  reason: z.string(),
  since: timeSchema,
  until: timeSchema.nullable(),
});
export type CordonStatus = z.infer<typeof cordonSchema>;

const reasonSchema = z.string().max(256).default('');
const ttlSchema = z.number().positive().max(1e9).optional();

const targetShape = {
  hosts: z.array(text(hostNameSchema)).max(100_000).default([]),
  selector: labelsSchema.default({}).describe('Every host with all these labels'),
  chip: chipIdSchema.optional().describe('Only this chip of each host'),
};

function namesOneTarget({ hosts, selector }: { hosts: string[]; selector: object }): boolean {
  return hosts.length > 0 !== Object.keys(selector).length > 0;
}

const ONE_TARGET = 'needs either hosts or a selector';

export const targetSchema = z.strictObject(targetShape).refine(namesOneTarget, ONE_TARGET);
export type Target = z.infer<typeof targetSchema>;

export const releaseRequestSchema = z
  .strictObject({
    ...targetShape,
    all: z.boolean().default(false).describe('Every host'),
    code: faultCodeSchema
      .optional()
      .describe('Only what this fault code has left; on every host, unless some are named'),
  })
  .refine(({ hosts, selector, all, code }) => {
    const ways = [hosts.length > 0, Object.keys(selector).length > 0, all].filter(Boolean).length;
    return ways === 1 || (ways === 0 && code !== undefined);
  }, 'needs either hosts, a selector or all, or else a code');
export type ReleaseRequest = z.infer<typeof releaseRequestSchema>;

export const cordonRequestSchema = z
  .strictObject({
    ...targetShape,
    reason: reasonSchema,
    ttlSeconds: ttlSchema.describe('Counted from when each host has its turn'),
    drain: z.boolean().default(false).describe('Move running work too'),
    maxUnavailable: z.int().min(1).optional().describe('The rest wait until one of these is uncordoned or expires'),
  })
  .refine(namesOneTarget, ONE_TARGET)
  .refine(({ chip, maxUnavailable }) => chip === undefined || maxUnavailable === undefined, {
    path: ['maxUnavailable'],
    error: 'counts hosts, so it cannot go with a chip',
  });
export type CordonRequest = z.infer<typeof cordonRequestSchema>;

export const cordonResultSchema = z.object({
  hosts: z.array(z.object({ name: z.string(), state: cordonSchema.shape.state })),
  affected: z.array(
    z.object({
      kind: z.enum(['Job', 'Claim', 'Pool']),
      namespace: z.string(),
      name: z.string(),
      pods: z.int(),
      effect: z.string(),
    }),
  ),
});
export type CordonResult = z.infer<typeof cordonResultSchema>;

export const automationSchema = z.object({
  state: z.enum(['Running', 'Paused', 'ObserveOnly']),
  reason: z.string(),
  until: timeSchema.nullable(),
});
export type Automation = z.infer<typeof automationSchema>;

export const pauseRequestSchema = z.strictObject({ reason: reasonSchema, ttlSeconds: ttlSchema });
export type PauseRequest = z.infer<typeof pauseRequestSchema>;
