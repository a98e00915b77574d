import * as z from 'zod';
import { text } from './common.ts';
import { amountOf, chipRequestsOf } from './pod-requests.ts';

const textsSchema = z.record(z.string(), text(z.string()));
const namedSchema = z.looseObject({ name: z.string() });
const quantitySchema = z
  .union([z.string(), z.number()])
  .refine((each) => amountOf(each) >= 0 && amountOf(each) < Infinity, 'must be a quantity, such as 2, 500m or 16Gi');
const quantitiesSchema = z.record(z.string(), quantitySchema);
const resourcesSchema = z.looseObject({ requests: quantitiesSchema.optional(), limits: quantitiesSchema.optional() });

const containerSchema = z.looseObject({
  name: z.string().optional(),
  image: z.string().optional(),
  command: z.array(text(z.string())).optional(),
  args: z.array(text(z.string())).optional(),
  env: z.array(namedSchema).optional(),
  volumeMounts: z.array(namedSchema).optional(),
  resources: resourcesSchema.optional(),
});

const initContainerSchema = z.looseObject({
  restartPolicy: z.string().optional(),
  resources: resourcesSchema.optional(),
});

const volumeSchema = namedSchema.extend({
  persistentVolumeClaim: z.looseObject({ claimName: z.string() }).optional(),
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

export type NodeTerm = z.infer<typeof nodeTermSchema>;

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
      initContainers: z.array(initContainerSchema).optional(),
      resources: resourcesSchema.optional(),
      overhead: quantitiesSchema.optional(),
      volumes: z.array(volumeSchema).optional(),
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

/** Starts the name of the Secret that holds a pod's `secretEnv`. */
export const SECRET_ENV_PREFIX = 'muster-secret-env-';

/** What the first container asks for, if that is chips. */
export function chipsAskedBy(podTemplate: PodTemplate | undefined): { resource: string; chips: number } | undefined {
  const [first] = chipRequestsOf(podTemplate?.spec?.containers?.[0]);
  return first && { resource: first[0], chips: first[1] };
}

/** The containers that ask for other chips than the pod's `chips`. Paths are within the podTemplate. */
export function chipConflictsOf(
  podTemplate: PodTemplate | undefined,
  chips: number,
): { path: (string | number)[]; message: string }[] {
  const { containers = [], initContainers = [] } = podTemplate?.spec ?? {};
  const own = chipsAskedBy(podTemplate)?.resource;
  const whyNot = (kind: 'main' | 'sidecar' | 'init', resource: string, asked: number): string | undefined => {
    if (kind === 'sidecar') return "only the pod's first container can hold chips";
    if (own !== undefined && resource !== own) return `the pod's chips are ${own}`;
    if (kind === 'init') return asked > chips ? `the pod has only ${chips}` : undefined;
    return asked === chips ? undefined : `chips is ${chips}; make them agree, or leave one out`;
  };
  return [
    ...containers.map((each, at) => ({ each, path: ['containers', at], kind: at === 0 ? 'main' : 'sidecar' }) as const),
    ...initContainers.map(
      (each, at) =>
        ({ each, path: ['initContainers', at], kind: each.restartPolicy === 'Always' ? 'sidecar' : 'init' }) as const,
    ),
  ].flatMap(({ each, path, kind }) =>
    chipRequestsOf(each).flatMap(([resource, asked]) => {
      const why = whyNot(kind, resource, asked);
      return why
        ? [{ path: ['spec', ...path, 'resources'], message: `asks for ${asked} of ${resource}, but ${why}` }]
        : [];
    }),
  );
}
