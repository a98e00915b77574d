// The files that `muster simulate replay` reads, and what events record for it.
import * as z from 'zod';
import { limits } from './limits.ts';
import { DAY_MS } from './units.ts';

const CENTURY_DAYS = 36_500;
const msSchema = z
  .number()
  .min(0)
  .max(CENTURY_DAYS * DAY_MS);

/** As in StepFun's InfiniteHBD trace. */
export const faultTraceSchema = z.array(
  z.object({
    node_id: z.union([z.string().min(1), z.int()]).transform(String),
    event_time: z.number().min(0).max(CENTURY_DAYS).describe('Days from the start'),
    event_type: z.enum(['fault_start', 'fault_end']),
    fault_type: z.union([z.string(), z.record(z.string(), z.unknown())]).optional(),
  }),
);

const jobShapeSchema = z.object({
  replicas: z.int().min(1).max(limits.replicas),
  chips: z.number().min(0).max(limits.chipsPerHost).describe('Of each pod'),
  chipModels: z.array(z.string()),
  priority: z.int32(),
  spares: z.int().min(0).max(limits.replicas),
  preload: z.boolean(),
  restart: z.enum(['job', 'pod', 'never']),
});

/** The `detail` of each event about a job's phase, so that a job is known for as long as any of them is kept. */
export const jobDetailSchema = jobShapeSchema.extend({ uid: z.string(), createdAt: z.number() });
export type JobDetail = z.infer<typeof jobDetailSchema>;

/** Times are from the start of the history. */
export const historySchema = z
  .object({
    spanMs: msSchema,
    hosts: z.array(z.object({ name: z.string(), chips: z.int().min(1).max(limits.chipsPerHost), model: z.string() })),
    jobs: z.array(jobShapeSchema.extend({ submitMs: msSchema, durationMs: msSchema })),
    outages: z.array(z.object({ host: z.string(), startMs: msSchema, endMs: msSchema })),
  })
  .superRefine(({ hosts, outages, spanMs }, context) => {
    const refuse = (path: (string | number)[], message: string): void =>
      context.addIssue({ code: 'custom', path, message });
    const names = new Set(hosts.map(({ name }) => name));
    if (names.size < hosts.length) refuse(['hosts'], 'has a name twice');
    outages.forEach(({ host, startMs, endMs }, index) => {
      if (!names.has(host)) refuse(['outages', index, 'host'], 'is not one of the hosts');
      if (endMs < startMs || endMs > spanMs) refuse(['outages', index, 'endMs'], 'must be from startMs to spanMs');
    });
  });
export type History = z.infer<typeof historySchema>;
