// The parts of Google's replies that Muster reads. States stay text, as new ones appear.
import * as z from 'zod';

const labels = z.record(z.string(), z.string()).default({});
const time = z
  .string()
  .default('')
  .transform((text) => Date.parse(text) || 0);
const list = <T extends z.ZodType>(item: T): z.ZodDefault<z.ZodArray<T>> => z.array(item).default([]);

const rpcStatusSchema = z.object({ code: z.number().default(0), message: z.string().default('') });
export type RpcStatus = z.infer<typeof rpcStatusSchema>;

export const tpuOperationSchema = z.object({
  name: z.string(),
  done: z.boolean().default(false),
  error: rpcStatusSchema.optional(),
});

export const nodeSchema = z.object({
  name: z.string().default(''),
  state: z.string().default('STATE_UNSPECIFIED'),
  acceleratorType: z.string().default(''),
  runtimeVersion: z.string().optional(),
  createTime: time,
  labels,
  queuedResource: z.string().optional(),
  schedulingConfig: z.record(z.string(), z.unknown()).default({}),
  networkEndpoints: list(
    z.object({
      ipAddress: z.string().optional(),
      accessConfig: z.object({ externalIp: z.string().optional() }).optional(),
    }),
  ),
  health: z.string().default('HEALTH_UNSPECIFIED'),
  healthDescription: z.string().default(''),
  symptoms: list(
    z.object({
      symptomType: z.string().default('SYMPTOM_TYPE_UNSPECIFIED'),
      workerId: z.string().default('?'),
      createTime: z.string().default('an unknown time'),
      details: z.string().default(''),
    }),
  ),
  upcomingMaintenance: z
    .object({
      type: z.string().default('UNKNOWN_TYPE'),
      maintenanceStatus: z.string().default('UNKNOWN'),
      windowStartTime: z.string().default('an unknown time'),
    })
    .optional(),
});
export type TpuNode = z.infer<typeof nodeSchema>;

export const queuedResourceSchema = z.object({
  name: z.string(),
  createTime: time,
  state: z
    .object({
      state: z.string().default('STATE_UNSPECIFIED'),
      stateInitiator: z.string().optional(),
      failedData: z.object({ error: rpcStatusSchema.optional() }).optional(),
    })
    .prefault({}),
  spot: z.object({}).optional(),
  guaranteed: z.object({}).optional(),
  tpu: z.object({ nodeSpec: list(z.object({ node: nodeSchema.prefault({}) })) }).prefault({}),
});
export type QueuedResource = z.infer<typeof queuedResourceSchema>;

export const tpuPageSchema = z.object({
  nodes: list(nodeSchema),
  queuedResources: list(queuedResourceSchema),
  unreachable: list(z.string()),
  nextPageToken: z.string().optional(),
});
export type TpuPage = z.infer<typeof tpuPageSchema>;

export const computeOperationSchema = z.object({
  name: z.string(),
  status: z.string().default('PENDING'),
  error: z
    .object({ errors: list(z.object({ code: z.string().default(''), message: z.string().default('') })) })
    .optional(),
});
export type ComputeOperation = z.infer<typeof computeOperationSchema>;

export const instanceSchema = z.object({
  name: z.string(),
  zone: z.string(),
  status: z.string().default(''),
  machineType: z.string().default(''),
  creationTimestamp: time,
  labels,
  networkInterfaces: list(
    z.object({ networkIP: z.string().optional(), accessConfigs: list(z.object({ natIP: z.string().optional() })) }),
  ),
});
export type Instance = z.infer<typeof instanceSchema>;

export const aggregatedPageSchema = z.object({
  items: z.record(z.string(), z.object({ instances: list(instanceSchema) })).default({}),
  unreachables: list(z.string()),
  nextPageToken: z.string().optional(),
});

export const serialOutputSchema = z.object({
  contents: z.string().default(''),
  start: z.string().default('0'),
  next: z.string().default('0'),
});
export type SerialOutput = z.infer<typeof serialOutputSchema>;

export const generatedTokenSchema = z.object({ accessToken: z.string(), expireTime: time });

/** The last part of a resource's name or URL. */
export function leafOf(name: string): string {
  return name.slice(name.lastIndexOf('/') + 1);
}
