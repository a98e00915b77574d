// What a pod needs to run in Docker or Podman on a process host.
import * as z from 'zod';
import { chipFactsSchema } from './chip.ts';
import { limits } from './limits.ts';

/** A registry's grammar, which keeps out flags and the forms with which Podman reads an image from the host's files. */
export const imageSchema = z
  .string()
  .max(512)
  .regex(
    /^[A-Za-z\d][\w.-]*(:\d+(?=\/))?(\/[a-z\d][\w.-]*)*(:\w[\w.-]*)?(@sha\d+:[a-f\d]+)?$/,
    'must name a container image, such as python:3.12',
  );

const pathSchema = z
  .string()
  .max(1024)
  .regex(/^\//, 'must be an absolute path')
  .refine((path) => !path.split('/').includes('..'), 'must not contain ".."')
  .refine((path) => !/[,"\p{Cc}]/u.test(path), 'must not contain a comma, a double quote or a control character')
  .overwrite((path) => path.replaceAll(/\/+(\.(\/+|$))*/g, '/').replace(/(?<=.)\/$/, ''));

export const mountSchema = z.strictObject({
  hostPath: pathSchema.describe("Within a folder that the host's agent names with --allow-mount"),
  mountPath: pathSchema.optional().describe('Where it appears in the container. Defaults to hostPath'),
  readOnly: z.boolean().default(false),
});
export type Mount = z.infer<typeof mountSchema>;

export const mountsSchema = z
  .array(mountSchema)
  .max(limits.mounts)
  .refine((mounts) => new Set(mounts.map(targetOf)).size === mounts.length, 'has two mounts at one mountPath')
  .refine((mounts) => mounts.every((mount) => targetOf(mount) !== '/'), 'cannot mount anything at /');

export function targetOf({ hostPath, mountPath }: Mount): string {
  return mountPath ?? hostPath;
}

/** Both are absolute and normal. */
export function isWithin(folder: string, path: string): boolean {
  return folder === '/' || path === folder || path.startsWith(`${folder}/`);
}

/** Where a file of the container is on the host; undefined when no mount holds it. */
export function hostPathOf(path: string, mounts: readonly Mount[]): string | undefined {
  const [mount] = mounts
    .filter((each) => isWithin(targetOf(each), path))
    .toSorted((a, b) => targetOf(b).length - targetOf(a).length);
  return mount && mount.hostPath + path.slice(targetOf(mount).length);
}

export const containerSupportSchema = z.object({
  engine: z.enum(['docker', 'podman']),
  version: z.string().max(64),
  allowedMounts: z.array(z.string().max(1024)).max(limits.mounts),
  problem: z
    .string()
    .max(1024)
    .optional()
    .describe('Why it does not work now. The host gets no pod with an image meanwhile'),
});
export type ContainerSupport = z.infer<typeof containerSupportSchema>;

/** By the names alone. The agent also follows links. */
export function allowsMount({ allowedMounts }: Pick<ContainerSupport, 'allowedMounts'>, { hostPath }: Mount): boolean {
  return allowedMounts.some((folder) => isWithin(folder, hostPath));
}

export const containerOrderSchema = z.object({
  image: imageSchema,
  mounts: z.array(mountSchema),
  /** Devices and limits cannot change later, so a successor has those of the pod that it will replace. */
  chips: z.array(chipFactsSchema.pick({ vendor: true, logicId: true, physicalId: true, uuid: true, simulated: true })),
  milliCpu: z.int().min(0),
  memoryMiB: z.int().min(0),
});
export type ContainerOrder = z.infer<typeof containerOrderSchema>;
