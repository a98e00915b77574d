// How a pod's spec provides for its upload, its secrets and its progress file. It holds none of their contents.
import { posix } from 'node:path';
import type { V1Container, V1EnvVar, V1Pod, V1PodSpec } from '@kubernetes/client-node';
import { POD_VOLUME, SECRET_ENV_PREFIX, type Template, UPLOAD_FOLDER } from '@muster/model';
import { verbatim } from './container.ts';

const POD_FOLDER = '/run/muster/pod';
export const UPLOAD_CONTAINER = 'muster-upload';
/** Vendors' images ask for every chip of the host. */
const NO_CHIPS = ['ASCEND_VISIBLE_DEVICES', 'NVIDIA_VISIBLE_DEVICES'].map((name) => ({ name, value: 'void' }));

function workFolderOf({ upload }: Template): string {
  return upload === undefined ? POD_FOLDER : `${POD_FOLDER}/${UPLOAD_FOLDER}`;
}

/** Undefined leaves the image's. */
function workingDirOf(template: Template, { workingDir }: V1Container): string | undefined {
  if (template.upload !== undefined) return workFolderOf(template);
  return workingDir ?? (posix.isAbsolute(template.progress?.file ?? '/') ? undefined : workFolderOf(template));
}

export function progressFileOf(template: Template, main: V1Container): string {
  const file = template.progress?.file;
  if (file === undefined) return `${workFolderOf(template)}/.muster-progress`;
  return posix.resolve(workingDirOf(template, main) ?? '/', file);
}

/** Stand-ins for the values of `secretEnv`, from which other variables may be made. No real value has a NUL. */
export function secretMarksOf({ secretEnv = {} }: Template): Record<string, string> {
  return Object.fromEntries(Object.keys(secretEnv).map((name) => [name, `\0${name}\0`]));
}

function withReferences(variable: V1EnvVar): V1EnvVar {
  const parts = variable.value?.split('\0');
  return parts ? { ...variable, value: parts.map((part, at) => (at % 2 ? `$(${part})` : part)).join('') } : variable;
}

/** `unique` names the pod's Secret. One that an earlier object of the pod owned may be about to go. */
export function withInputs(spec: V1PodSpec, template: Template, unique: string): V1PodSpec {
  const { upload, progress, secretEnv = {} } = template;
  const [given, ...sidecars] = spec.containers;
  const secrets = Object.keys(secretEnv).map((name) => ({
    name,
    valueFrom: { secretKeyRef: { name: SECRET_ENV_PREFIX + unique, key: name } },
  }));
  const hasFolder = upload !== undefined || progress !== undefined;
  if (!given || (!hasFolder && secrets.length === 0)) return spec;

  const mount = { name: POD_VOLUME, mountPath: POD_FOLDER };
  const file = progress && { name: 'MUSTER_PROGRESS_FILE', value: verbatim(progressFileOf(template, given)) };
  const added: V1EnvVar[] = [...secrets, ...(file ? [file] : [])];
  const main: V1Container = {
    ...given,
    workingDir: workingDirOf(template, given),
    env: [
      ...added,
      ...(given.env ?? []).filter(({ name }) => !added.some((each) => each.name === name)).map(withReferences),
    ],
    ...(hasFolder && { volumeMounts: [...(given.volumeMounts ?? []), mount] }),
    // The kubelet would copy the end of the log, unmasked, into the pod's status.
    ...(secrets.length > 0 && { terminationMessagePolicy: 'File' }),
  };
  const waiter = upload !== undefined && {
    ...waitingContainer(UPLOAD_CONTAINER, main, [workFolderOf(template)]),
    args: [upload],
    volumeMounts: [mount],
  };
  return {
    ...spec,
    containers: [main, ...sidecars],
    ...(waiter && { initContainers: [waiter, ...(spec.initContainers ?? [])] }),
    ...(hasFolder && { volumes: [...(spec.volumes ?? []), { name: POD_VOLUME, emptyDir: {} }] }),
  };
}

/**
 * Waits for what the agent moves into place in one step, and spins if the image has no `sleep`. It runs as the program's
 * user, which is how the agent learns whose the files are. It adds nothing to the pod's size.
 */
export function waitingContainer(name: string, main: V1Container, paths: string[]): V1Container {
  const { image, imagePullPolicy, securityContext, resources } = main;
  const areThere = paths.map((path) => `[ -e ${path} ]`).join(' && ');
  const withoutDevices = (amounts: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(amounts).filter(([resource]) => !resource.includes('/')));
  return {
    name,
    image,
    imagePullPolicy,
    securityContext,
    command: ['sh', '-c', `trap 'exit 143' TERM; until ${areThere}; do sleep 0.1 || sleep 1; done 2>/dev/null`],
    env: NO_CHIPS,
    resources: { requests: withoutDevices(resources?.requests), limits: withoutDevices(resources?.limits) },
  };
}

/** A podTemplate can have a container of that name too, and a pool's template may have changed since. */
export function uploadOf({ spec }: V1Pod, template: Template | undefined): string | undefined {
  const awaited = spec?.initContainers?.find(({ name }) => name === UPLOAD_CONTAINER)?.args?.[0];
  return awaited === template?.upload ? awaited : undefined;
}

export function isOwnSecret(reference: unknown): boolean {
  const { name } = (reference ?? {}) as { name?: unknown };
  return typeof name === 'string' && name.startsWith(SECRET_ENV_PREFIX);
}

/** The Secret that holds its `secretEnv`. */
export function secretNameOf({ spec }: V1Pod): string | undefined {
  return spec?.containers[0]?.env?.map(({ valueFrom }) => valueFrom?.secretKeyRef).find(isOwnSecret)?.name;
}
