import * as z from 'zod';
import { text } from './common.ts';

const textsSchema = z.record(z.string(), text(z.string()));
const namedSchema = z.looseObject({ name: z.string() });
const quantitiesSchema = z.record(z.string(), z.union([z.string(), z.number()]));

const containerSchema = z.looseObject({
  name: z.string().optional(),
  image: z.string().optional(),
  command: z.array(text(z.string())).optional(),
  args: z.array(text(z.string())).optional(),
  env: z.array(namedSchema).optional(),
  volumeMounts: z.array(namedSchema).optional(),
  resources: z.looseObject({ requests: quantitiesSchema.optional(), limits: quantitiesSchema.optional() }).optional(),
});

const tolerationSchema = z.looseObject({
  key: z.string().optional(),
  operator: z.enum(['Equal', 'Exists']).optional(),
  value: text(z.string()).optional(),
  effect: z.string().optional(),
});
export type Toleration = z.infer<typeof tolerationSchema>;

const requirementSchema = z.looseObject({
  key: z.string(),
  operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist', 'Gt', 'Lt']),
  values: z.array(text(z.string())).optional(),
});
export type NodeRequirement = z.infer<typeof requirementSchema>;

const nodeTermSchema = z.looseObject({
  matchExpressions: z.array(requirementSchema).optional(),
  matchFields: z.array(requirementSchema).optional(),
});

const nodeAffinitySchema = z.looseObject({
  requiredDuringSchedulingIgnoredDuringExecution: z.object({ nodeSelectorTerms: z.array(nodeTermSchema) }).optional(),
});

const leftToMuster = (advice: string): z.ZodOptional<z.ZodNever> => z.never(advice).optional();

/** Only what Muster reads is checked here. The API server checks the rest, and its refusal shows on the job. */
export const podTemplateSchema = z.strictObject({
  metadata: z.looseObject({ labels: textsSchema.optional(), annotations: textsSchema.optional() }).optional(),
  spec: z
    .looseObject({
      containers: z.array(containerSchema).optional().describe("The first is the pod's program, and holds its chips"),
      volumes: z.array(namedSchema).optional(),
      tolerations: z.array(tolerationSchema).optional(),
      nodeSelector: textsSchema.optional(),
      affinity: z.looseObject({ nodeAffinity: nodeAffinitySchema.optional() }).optional(),
      hostNetwork: z.boolean().optional().describe('Defaults to true'),
      priorityClassName: z.string().optional(),
      schedulerName: z.string().min(1).optional().describe('Defaults to Volcano where it runs'),
      nodeName: leftToMuster('is chosen by Muster; use hostSelector or nodeSelector'),
    })
    .optional(),
});
export type PodTemplate = z.infer<typeof podTemplateSchema>;
