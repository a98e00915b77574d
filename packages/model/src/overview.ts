// What an operator looks at: the state of the fleet in brief, chips' readings, and where chip time went.
import * as z from 'zod';
import { chipFactsSchema, chipHealthSchema } from './chip.ts';
import { timeSchema } from './common.ts';
import { breakerSchema, hostStateSchema } from './host.ts';
import { incidentSchema } from './incident.ts';
import { jobPhaseSchema } from './job.ts';
import { limits } from './limits.ts';
import { automationSchema, cordonSchema } from './maintenance.ts';

const sharedCauseSchema = z.object({
  cause: z.string().describe('A fault code, a health word, or `check NAME`'),
  hosts: z.int(),
});
export type SharedCause = z.infer<typeof sharedCauseSchema>;

export const breakerStatusSchema = breakerSchema.extend({
  sharedCauses: z.array(sharedCauseSchema).default([]).describe('What has condemned many hosts at once'),
});
export type BreakerStatus = z.infer<typeof breakerStatusSchema>;

/** Enough to draw a host on a map of the fleet, in a tenth of the bytes. */
export const hostBriefSchema = z.object({
  name: z.string(),
  state: hostStateSchema,
  labels: z.record(z.string(), z.string()),
  model: z.string().describe("Its first chip's"),
  simulated: z.boolean(),
  unschedulable: z.string().nullable().describe('Why it takes no new work'),
  cordon: cordonSchema.shape.state.nullable(),
  quarantined: z.boolean(),
  strikes: z.int().describe('The failures that count towards quarantine'),
  chips: z
    .array(z.tuple([z.int(), chipHealthSchema, z.boolean(), z.number(), z.string().nullable()]))
    .describe(
      "Id, health, whether it is offered, the share allocated, and its first holder's owner as Kind/namespace/name",
    ),
});
export type HostBrief = z.infer<typeof hostBriefSchema>;

const problemSchema = z.object({
  kind: z.string(),
  namespace: z.string().optional(),
  name: z.string(),
  message: z.string(),
  needsPerson: z.boolean().describe('Muster will not mend it, and nobody has cordoned it'),
});
export type FleetProblem = z.infer<typeof problemSchema>;

export const statusSchema = z.object({
  revision: z.int(),
  automation: automationSchema,
  breaker: breakerStatusSchema,
  hosts: z.record(hostStateSchema, z.int()),
  chips: z.object({
    total: z.int(),
    simulated: z.int(),
    allocated: z.number(),
    free: z.number(),
    health: z.record(chipHealthSchema, z.int()),
  }),
  jobs: z.record(jobPhaseSchema, z.int()),
  problemCount: z.int(),
  needingPerson: z.int(),
  problems: z.array(problemSchema).describe('The first 200, those that need a person first'),
  incidents: z.array(incidentSchema).describe('The latest 10 of the last day'),
});
export type FleetStatus = z.infer<typeof statusSchema>;

const measureSchema = z.number().nullable();
const pointSchema = z
  .tuple([z.number(), measureSchema, measureSchema, measureSchema, measureSchema, measureSchema])
  .describe('Seconds ago, degrees Celsius, watts, percent load, and MB of memory used and in all');
export type ReadingPoint = z.infer<typeof pointSchema>;

/** From an agent, oldest point first. */
export const chipSeriesSchema = z.object({
  ...chipFactsSchema.pick({ vendor: true, card: true, chip: true, uuid: true }).shape,
  points: z.array(pointSchema).max(limits.readingPoints),
});
export type ChipSeries = z.infer<typeof chipSeriesSchema>;

export const hostReadingsSchema = z.object({
  name: z.string(),
  at: timeSchema.describe('When the agent answered'),
  chips: z.array(z.object({ id: z.int(), points: z.array(pointSchema) })),
});
export type HostReadings = z.infer<typeof hostReadingsSchema>;

const hoursSchema = z.number().describe('Chip-hours');
const byCauseSchema = z.record(z.string(), hoursSchema);

export const usageSchema = z.object({
  since: timeSchema.describe('Rounded down to the hour'),
  until: timeSchema,
  namespaces: z.array(
    z.object({
      namespace: z.string(),
      running: hoursSchema,
      starting: hoursSchema,
      lost: hoursSchema.describe("The job's chips, from each fault until it ran again"),
      lostByCause: byCauseSchema,
      waiting: hoursSchema.describe('Asked for by jobs that had yet to start'),
      claimed: hoursSchema,
      standby: hoursSchema.describe('Held by spares and idle pool pods'),
      goodput: z.number().nullable().describe('Running, as a share of running, starting and lost'),
    }),
  ),
  capacity: hoursSchema,
  unavailableByCause: byCauseSchema,
});
export type Usage = z.infer<typeof usageSchema>;
