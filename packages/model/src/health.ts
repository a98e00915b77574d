import * as z from 'zod';
import { type ChipHealth, faultCodeSchema } from './chip.ts';
import { hostManifestMetadataSchema, text } from './common.ts';
import { manifestShape, resourceShape } from './envelope.ts';
import { commandSchema, unixUserSchema } from './template.ts';

/** How a fault is handled, under Ascend's names and in its order of precedence. Other vendors' faults use them too. */
export const LEVELS = {
  NotHandleFault: { health: 'Healthy', meaning: 'harmless; only recorded' },
  SubHealthFault: { health: 'SubHealthy', meaning: 'the chip works, perhaps more slowly, and is a last choice' },
  RestartRequest: { health: 'Unhealthy', meaning: 'the work in flight is lost; usable again once the code clears' },
  RestartBusiness: { health: 'Unhealthy', meaning: 'the program must restart; usable again once the code clears' },
  FreeRestartNPU: { health: 'Unhealthy', meaning: 'the chip needs a reset once it is idle' },
  RestartNPU: { health: 'Unhealthy', meaning: 'the chip needs a reset' },
  PreSeparateNPU: { health: 'Degraded', meaning: 'running work may stay, but no new work starts' },
  SeparateNPU: { health: 'Unhealthy', meaning: 'the chip needs repair' },
  ManuallySeparateNPU: { health: 'Unhealthy', meaning: 'the chip stays out until it is released' },
} as const satisfies Record<string, { health: ChipHealth; meaning: string }>;
export type Level = keyof typeof LEVELS;
export const levelSchema = z.enum(Object.keys(LEVELS) as Level[]);

/** The one policy of a fleet has this name. */
export const HEALTH_POLICY_NAME = 'default';

const YEAR_SECONDS = 366 * 86_400;
const secondsSchema = z.number().min(0).max(YEAR_SECONDS);
const codesSchema = z.array(faultCodeSchema).min(1).max(5000);

const frequencyRuleSchema = z.strictObject({
  codes: codesSchema,
  count: z.int().min(1).max(100),
  windowSeconds: secondsSchema,
  becomes: levelSchema.default('ManuallySeparateNPU').describe('`NotHandleFault` turns the rule off'),
  releaseSeconds: secondsSchema.optional().describe('Lifts it this long after the last fault ended'),
});
export type FrequencyRule = z.infer<typeof frequencyRuleSchema>;

const durationRuleSchema = z.strictObject({
  codes: codesSchema,
  afterSeconds: secondsSchema,
  recoverSeconds: secondsSchema.default(0).describe('How long the code must stay clear before the fault has ended'),
  becomes: levelSchema,
});
export type DurationRule = z.infer<typeof durationRuleSchema>;

const taskSchema = z.strictObject({
  command: commandSchema.describe('Run on the host, holding the chips in $MUSTER_CHIPS'),
  user: text(unixUserSchema).optional(),
  timeoutSeconds: secondsSchema.positive().default(600),
});
export type TaskSpec = z.infer<typeof taskSchema>;

export const healthPolicySpecSchema = z.strictObject({
  codes: z
    .record(faultCodeSchema as z.ZodType<string, string>, levelSchema)
    .default({})
    .describe('Levels that replace the built-in ones'),
  words: z
    .array(z.strictObject({ word: z.string().max(64), model: text(z.string().max(64)).optional(), level: levelSchema }))
    .max(256)
    .default([])
    .describe('Levels for health words such as `Alarm`, on one chip model or on all. The first match counts'),
  frequency: z.array(frequencyRuleSchema).max(256).default([]).describe("Each replaces its codes' built-in rule"),
  duration: z.array(durationRuleSchema).max(256).default([]).describe("Each replaces its codes' built-in rule"),
  probation: z
    .strictObject({
      seconds: secondsSchema.default(3600).describe('How long a repaired host is a last choice'),
      burnIn: taskSchema.optional().describe('Must exit 0 before repaired chips take work'),
    })
    .prefault({}),
  quarantine: z
    .strictObject({
      faults: z
        .int()
        .min(0)
        .max(100)
        .default(5)
        .describe('Hardware failures of one host within the window; 0 for no limit'),
      jobs: z.int().min(0).max(100).default(5).describe('Different programs that crash only there; 0 for no limit'),
      windowSeconds: secondsSchema.default(86_400),
      maxShare: z
        .number()
        .min(0)
        .max(1)
        .default(0.1)
        .describe('Of all hosts; one is always allowed, but never the last'),
    })
    .prefault({}),
  suspectJobs: z
    .boolean()
    .optional()
    .describe('Unless `false`, a job is stopped when a fault follows it, and backs off when faults come quickly'),
  repair: taskSchema
    .extend({
      needsIdle: z.enum(['card', 'host']).default('card').describe('What the reset disturbs besides the chip'),
      attempts: z.int().min(1).max(100).default(3).describe('For one chip in 24 hours'),
      pauseSeconds: secondsSchema.default(30).describe('Between two attempts on one host'),
      perHour: z.int().min(1).default(10).describe('For the whole fleet'),
    })
    .optional()
    .describe('Resets chips whose fault a reset clears; off unless it is given'),
});
export type HealthPolicySpec = z.infer<typeof healthPolicySpecSchema>;

export const healthPolicyManifestSchema = z.strictObject({
  ...manifestShape(
    'HealthPolicy',
    hostManifestMetadataSchema.extend({
      name: z.literal(HEALTH_POLICY_NAME, `must be "${HEALTH_POLICY_NAME}", as a fleet has one health policy`),
    }),
  ),
  spec: healthPolicySpecSchema,
});
export type HealthPolicyManifest = z.infer<typeof healthPolicyManifestSchema>;

export const healthPolicySchema = z.object({
  ...resourceShape('HealthPolicy'),
  spec: healthPolicySpecSchema,
});
export type HealthPolicy = z.infer<typeof healthPolicySchema>;

/** For a sentence that has the word "check" already. Those from `--check-dir` are named `check FILE`. */
export function checkNameOf({ name }: { name: string }): string {
  return name.replace(/^check /, '');
}
