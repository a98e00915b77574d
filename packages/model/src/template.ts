import * as z from 'zod';
import { labelsSchema, nameSchema, text } from './common.ts';
import { hostPathOf, imageSchema, mountsSchema } from './container.ts';
import { uploadHashSchema } from './inputs.ts';
import { launcherOf } from './launchers.ts';
import { limits } from './limits.ts';
import { isOtherResource, reservedBy, resourcesNamedBy } from './pod-requests.ts';
import {
  chipConflictsOf,
  chipsAskedBy,
  type PodTemplate,
  podTemplateSchema,
  SECRET_ENV_PREFIX,
} from './pod-template.ts';
import { parseBytes, parseMilliCpu } from './quantity.ts';
import { MIB } from './units.ts';

/** Chips are counted in thousandths, so that shares add up exactly. */
export const WHOLE_CHIP = 1000;

/** For what becomes a program's arguments or variables. */
export const withinTemplateBytes = z.refine(
  (value: unknown) => Buffer.byteLength(JSON.stringify(value)) <= limits.templateBytes,
  `is larger than the limit of ${limits.templateBytes / 1024} KiB`,
);

const argumentSchema = z.string().refine((value) => !value.includes('\0'), 'must not contain a NUL character');

const argumentsSchema = z.array(text(argumentSchema), {
  error: ({ input }) => (input === undefined ? undefined : 'must be a list, such as [python, train.py]'),
});

export const commandSchema = argumentsSchema.refine(
  ([program]) => Boolean(program),
  'must start with the program to run',
);

const envNameSchema = z
  .string()
  .regex(/^[A-Za-z_]\w*$/, 'a variable name has only letters, digits and "_", and does not start with a digit');

export const envSchema = z.record(envNameSchema, text(argumentSchema));

const portSchema = z.int().min(1).max(65_535).optional().describe("Defaults to the pod's own port, $MUSTER_PORT");

export const readinessSchema = z
  .strictObject({
    exec: commandSchema.optional().describe('Ready while this command exits 0'),
    tcp: z.strictObject({ port: portSchema }).optional().describe('Ready while this port accepts connections'),
    http: z
      .strictObject({
        port: portSchema,
        path: z
          .string()
          .regex(/^\/[!-~]*$/, 'must start with "/" and have no spaces')
          .default('/'),
      })
      .optional()
      .describe('Ready while a GET answers 200 to 399'),
    periodSeconds: z.number().min(0.05).max(3600).default(1),
    timeoutSeconds: z.number().min(0.05).max(3600).default(2),
  })
  .refine(
    ({ exec, tcp, http }) => [exec, tcp, http].filter(Boolean).length === 1,
    'needs exactly one of exec, tcp and http',
  );
export type Readiness = z.infer<typeof readinessSchema>;

const patienceSchema = z.number().min(0.1).max(limits.progressSeconds);

export const progressSchema = z.strictObject({
  file: argumentSchema
    .min(1)
    .optional()
    .describe("Absolute, or within the working folder. The default is the pod's own. Given as $MUSTER_PROGRESS_FILE"),
  timeoutSeconds: patienceSchema.describe('The longest time between two changes to the file'),
  startSeconds: patienceSchema.optional().describe('The longest time until the first change; unlimited by default'),
});
export type Progress = z.infer<typeof progressSchema>;

const chipsSchema = z
  .number()
  .min(0)
  .max(limits.chipsPerHost)
  .refine(
    (chips) => Number.isInteger(chips) || (chips >= 0.001 && chips < 1),
    'must be a whole number, or a share of one chip from 0.001 to 0.999',
  );

const quantitySchema = z.union([z.number(), z.string()], { error: 'must be a number or text' });

export const unixUserSchema = z
  .string()
  .regex(/^[A-Za-z_][\w.@-]{0,63}$/, 'must be the name of a Unix user, such as alice');

export const templateSchema = z
  .strictObject({
    command: argumentsSchema
      .refine(([program]) => program !== '', 'must start with the program to run')
      .default([])
      .describe("Required without an image. With one, the default is the image's own"),
    image: imageSchema.optional().describe('Runs on Kubernetes, or on a process host that has Podman or Docker'),
    mounts: mountsSchema.optional().describe("The host's folders that the container sees"),
    podTemplate: podTemplateSchema.optional().describe('Anything else that a Kubernetes pod can say'),
    env: envSchema.default({}),
    secretEnv: z
      .record(envNameSchema, text(nameSchema))
      .refine(
        (names) => Object.keys(names).length <= limits.secretsPerTemplate,
        `at most ${limits.secretsPerTemplate} are allowed`,
      )
      .optional()
      .describe("Variables whose values are secrets of the pod's namespace, such as {HF_TOKEN: hf-token}"),
    upload: uploadHashSchema
      .optional()
      .describe('The hash that `muster upload` printed. Each pod runs in its own copy'),
    setup: argumentSchema.optional().describe('A shell script that runs first; what it exports reaches the command'),
    workingDir: argumentSchema.regex(/^\//, 'must be an absolute path on the host').optional(),
    user: unixUserSchema.optional().describe("The Unix user to run as. Defaults to the agent's --pod-user"),
    readiness: readinessSchema.optional().describe('Without one, a pod is ready once its command has started'),
    progress: progressSchema.optional().describe('A pod that stops changing this file has hung'),
    preload: z
      .boolean()
      .default(false)
      .describe('The command starts before it is needed, and reads $MUSTER_ASSIGNMENT to wait until it is'),
    ports: z
      .array(
        z.string().regex(/^[a-z][a-z0-9]{0,14}$/, 'must be up to 15 lower-case letters or digits, such as metrics'),
      )
      .max(limits.namedPorts)
      .refine((names) => new Set([...names, 'main']).size > names.length, 'must differ from each other and from "main"')
      .default([])
      .describe('Names of ports to give each pod besides its own, as $MUSTER_PORT_NAME'),
    chips: chipsSchema.default(0),
    processes: z
      .enum(['perPod', 'perChip'])
      .optional()
      .describe('With perChip, the command runs once for each chip, and RANK and WORLD_SIZE count those processes'),
    rankTable: z.boolean().optional().describe("Whether $RANK_TABLE_FILE names HCCL's rank table too"),
    chipModels: z
      .array(text(z.string().min(1).max(64)))
      .max(64)
      .default([]),
    cpu: quantitySchema.refine((cpu) => parseMilliCpu(cpu) >= 0, 'must be cores, such as 4, 0.5 or 500m').optional(),
    memory: quantitySchema
      .refine((memory) => parseBytes(memory) >= MIB, 'must be at least 1Mi, with a unit, such as 512Mi or 16Gi')
      .optional(),
    hostSelector: labelsSchema.default({}),
    slice: z
      .string()
      .min(1)
      .max(64)
      .optional()
      .describe('A type of slice, such as v5litepod-16. A job takes one whole'),
  })
  .overwrite((template) => {
    const { data: chips = 0 } = chipsSchema.safeParse(chipsAskedBy(template.podTemplate)?.chips);
    return template.chips === 0 && chips >= 1 ? { ...template, chips } : template;
  })
  .superRefine(({ podTemplate, chips }, context) => {
    for (const { path, message } of chipConflictsOf(podTemplate, chips))
      context.addIssue({ code: 'custom', path: ['podTemplate', ...path], message });
  })
  .refine(({ command, setup, ...rest }) => command.length > 0 || (isContainer(rest) && setup === undefined), {
    path: ['command'],
    error: 'is required',
    // Reported along with the other fields' problems.
    when: ({ value }) => Array.isArray((value as { command?: unknown } | null | undefined)?.command),
  })
  .refine(({ processes, slice }) => processes !== 'perChip' || slice === undefined, {
    path: ['processes'],
    error: 'cannot be perChip on a TPU slice, where one process drives all the chips of its host',
  })
  .refine(({ processes, chips, slice }) => processes !== 'perChip' || chips >= 1 || slice !== undefined, {
    path: ['processes'],
    error: 'starts one process for each whole chip, so chips must be 1 or more',
  })
  .refine(({ processes, command }) => processes !== 'perChip' || command.length > 0, {
    path: ['processes'],
    error: "needs a command to start for each chip, as the image's own is not known",
  })
  .superRefine(({ processes, command }, context) => {
    const launcher = processes === 'perChip' ? launcherOf(command) : undefined;
    if (launcher === undefined) return;
    const message = `${launcher} starts a process for each chip by itself, and would be started once for each; use one or the other`;
    context.addIssue({ code: 'custom', path: ['processes'], message });
  })
  .refine(({ image, podTemplate }) => !podTemplate || (image ?? podTemplate.spec?.containers?.[0]?.image), {
    path: ['image'],
    error: "is required, unless the podTemplate's first container has one",
  })
  .refine(({ mounts, image, podTemplate }) => !mounts?.length || (image !== undefined && !podTemplate), {
    path: ['mounts'],
    error: "needs an image and no podTemplate: a plain process sees the host's files, and Kubernetes has volumes",
  })
  .refine(
    ({ image, podTemplate, progress, workingDir, mounts = [] }) => {
      const file = progress?.file;
      if (image === undefined || podTemplate || file === undefined) return true;
      if (file.startsWith('/')) return hostPathOf(file, mounts) !== undefined;
      return workingDir === undefined || hostPathOf(`${workingDir}/${file}`, mounts) !== undefined;
    },
    {
      path: ['progress', 'file'],
      error:
        'must be within one of the mounts, or the agent cannot see it; or leave it out and use $MUSTER_PROGRESS_FILE',
    },
  )
  .refine((template) => !template.preload || !template.podTemplate, {
    path: ['preload'],
    error: 'is not supported on Kubernetes, where a spare only holds its chips and has pulled the image',
  })
  .refine((template) => template.user === undefined || !template.podTemplate, {
    path: ['user'],
    error: 'is not supported on Kubernetes; use securityContext.runAsUser in podTemplate',
  })
  .refine(({ upload, workingDir }) => upload === undefined || workingDir === undefined, {
    path: ['workingDir'],
    error: 'cannot be given with an upload, which is the working folder',
  })
  .refine(({ env, secretEnv = {} }) => Object.keys(secretEnv).every((name) => !Object.hasOwn(env, name)), {
    path: ['secretEnv'],
    error: 'names a variable that env also sets',
  })
  .refine(({ podTemplate }) => !JSON.stringify(podTemplate ?? {}).includes(`"${SECRET_ENV_PREFIX}`), {
    path: ['podTemplate'],
    error: `may name nothing that starts with ${SECRET_ENV_PREFIX}, as the Secrets of other pods' secretEnv do`,
  })
  .check(withinTemplateBytes);
export type Template = z.infer<typeof templateSchema>;

export function isContainer({ image, podTemplate }: { image?: unknown; podTemplate?: unknown }): boolean {
  return image !== undefined || podTemplate !== undefined;
}

/** What a pod takes from its host, apart from which chips. */
export const demandSchema = z.object({
  /** Thousandths of each chip that the pod holds. */
  chipShare: z.int().min(0).max(WHOLE_CHIP),
  milliCpu: z.int().min(0),
  memoryMiB: z.int().min(0),
  /** What else its podTemplate requests, by Kubernetes' names and in their plain units. */
  others: z.record(z.string(), z.number()).optional(),
});
export type Demand = z.infer<typeof demandSchema>;

export function demandOf({ chips, cpu = 0, memory = 0, podTemplate }: Template): Demand {
  const own = {
    chipShare: Math.round(Math.min(chips, 1) * WHOLE_CHIP),
    milliCpu: parseMilliCpu(cpu),
    memoryMiB: Math.ceil(parseBytes(memory) / MIB),
  };
  return podTemplate?.spec ? withPodRequests(own, podTemplate.spec) : own;
}

/** The template's `cpu` and `memory` are the first container's requests. */
function withPodRequests({ chipShare, milliCpu, memoryMiB }: Demand, spec: NonNullable<PodTemplate['spec']>): Demand {
  const [main, ...sidecars] = spec.containers ?? [];
  const requests = {
    ...main?.resources?.requests,
    ...(milliCpu > 0 && { cpu: milliCpu / 1000 }),
    ...(memoryMiB > 0 && { memory: memoryMiB * MIB }),
  };
  const pod = { ...spec, containers: [{ resources: { ...main?.resources, requests } }, ...sidecars] };
  const amount = (resource: string): number => reservedBy(pod, resource) || 0;
  const others = resourcesNamedBy(pod).filter((resource) => isOtherResource(resource) && amount(resource) > 0);
  return {
    chipShare,
    milliCpu: Math.round(amount('cpu') * 1000),
    memoryMiB: Math.ceil(amount('memory') / MIB),
    ...(others.length > 0 && { others: Object.fromEntries(others.map((resource) => [resource, amount(resource)])) }),
  };
}
