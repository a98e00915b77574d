// Which of a pod's variables are its owner's to set.
import type * as z from 'zod';
import { VISIBILITY_VARIABLES } from './chip.ts';
import type { Problem } from './error.ts';
import { isContainer, type Template } from './template.ts';

/** Given as a pod starts and never with its assignment, which would undo what `setup` has made of them. */
export const START_DEFAULTS = [
  'PYTHONUNBUFFERED',
  'GLOO_SOCKET_IFNAME',
  'NCCL_SOCKET_IFNAME',
  'HCCL_SOCKET_IFNAME',
  'VLLM_HOST_IP',
] as const;

/** The order in which CUDA then numbers GPUs is the one in which nvidia-smi does. */
export const GPU_ORDER = { CUDA_DEVICE_ORDER: 'PCI_BUS_ID' } as const;

type Owner = 'Job' | 'InstanceSet' | 'Pool' | 'Claim';

const OF_EVERY_POD = /^MUSTER_(NAMESPACE|POD|HOST|CHIPS|PORT|PEERS)$/;
const OF_OWNER: Record<Owner, RegExp> = {
  Job: /^MUSTER_(JOB|RANK|REPLICAS|ATTEMPT|RANK_TABLE)$/,
  InstanceSet: /^(MUSTER_(JOB|RANK|REPLICAS|ATTEMPT|RANK_TABLE)|INSTANCE_(INDEX|ROLE))$/,
  Pool: /^MUSTER_(POOL|CLAIM)$/,
  // A claim does not know its pool's template, so it may set nothing that any template would be given.
  Claim: /^MUSTER_(POOL|CLAIM|ASSIGNMENT|PORT_[A-Z0-9]+)$/,
};
const OF_START_SCRIPTS = /^MUSTER_(SETUP(_(FOLDER|ENV|LAUNCH|COMMAND|EXPORTS|STEPS))?|FOLDER|AWAITS|PER_CHIP)$/;
const OF_EACH_PROCESS = /^(RANK|LOCAL_RANK|JAX_PROCESS_ID|JAX_LOCAL_DEVICE_IDS)$/;
const OF_CONTAINER_RUNTIMES = /^(ASCEND|NVIDIA)_VISIBLE_DEVICES$/;

export function withoutStartDefaults(env: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !START_DEFAULTS.some((each) => each === name)));
}

/** For manifests only: what is stored may be older than this check, and must still be read. */
export function refuseIgnoredVariables(
  manifest: { kind: Owner; spec: { template: Template } | { env: Record<string, string> } },
  context: z.RefinementCtx,
): void {
  const { kind, spec } = manifest;
  const problems = 'template' in spec ? ignoredInTemplate(kind, spec.template) : ignoredInClaim(spec.env);
  const base = 'template' in spec ? ['spec', 'template'] : ['spec'];
  for (const { path, message } of problems) context.addIssue({ code: 'custom', path: [...base, ...path], message });
}

function ignoredInTemplate(owner: Owner, template: Template): Problem[] {
  const { env, secretEnv = {}, podTemplate } = template;
  const ofContainer = podTemplate?.spec?.containers?.[0]?.env ?? [];
  const entries = [
    ...Object.entries(env).map(([name, value]) => ({ path: ['env', name], name, value })),
    ...Object.keys(secretEnv).map((name) => ({ path: ['secretEnv', name], name, value: undefined })),
    ...ofContainer.map(({ name, value }, at) => ({
      path: ['podTemplate', 'spec', 'containers', 0, 'env', at],
      name,
      value,
    })),
  ];
  const shadowing = new Set(ofContainer.map(({ name }) => name));
  return entries.flatMap(({ path, name, value }) => {
    if (path[0] === 'podTemplate' && isLeftToContainer(template, name)) return [];
    const shadowed = path[0] === 'env' && shadowing.has(name) ? "the podTemplate's container sets it too" : undefined;
    return problemsAt(path, name, whyIgnored(owner, name, value) ?? whyIgnoredIn(template, name) ?? shadowed);
  });
}

/** Muster sets none of these on Kubernetes, but for hiding the GPUs from a pod that holds none. */
function isLeftToContainer({ chips }: Template, name: string): boolean {
  return name.startsWith('CUDA_') || (name === 'NVIDIA_VISIBLE_DEVICES' && chips > 0);
}

function ignoredInClaim(env: Record<string, string>): Problem[] {
  return Object.entries(env).flatMap(([name, value]) =>
    problemsAt(['env', name], name, whyIgnored('Claim', name, value)),
  );
}

function problemsAt(path: Problem['path'], name: string, reason: string | undefined): Problem[] {
  return reason === undefined ? [] : [{ path, message: `${name} would be ignored: ${reason}` }];
}

function whyIgnored(owner: Owner, name: string, value: unknown): string | undefined {
  if (Object.values(VISIBILITY_VARIABLES).includes(name)) {
    return 'Muster confines each pod to the chips that it holds; ask for as many as the program should see';
  }
  if (name === 'CUDA_DEVICE_ORDER' && value !== GPU_ORDER.CUDA_DEVICE_ORDER) {
    return `it is always ${GPU_ORDER.CUDA_DEVICE_ORDER}, the order in which Muster names a pod's GPUs`;
  }
  if (OF_EVERY_POD.test(name) || OF_OWNER[owner].test(name)) return 'Muster sets it; use another name';
  return OF_START_SCRIPTS.test(name) ? 'Muster starts the pod with it; use another name' : undefined;
}

function whyIgnoredIn(template: Template, name: string): string | undefined {
  const { processes, ports, preload, progress } = template;
  if (processes === 'perChip' && OF_EACH_PROCESS.test(name)) return 'with a process for each chip, each gets its own';
  if (isContainer(template) && OF_CONTAINER_RUNTIMES.test(name)) return 'a container gets the chips that its pod holds';
  if (ports.some((port) => name === `MUSTER_PORT_${port.toUpperCase()}`)) return 'Muster chooses each of the ports';
  if (preload && name === 'MUSTER_ASSIGNMENT') return 'Muster sets it for preload';
  return progress && name === 'MUSTER_PROGRESS_FILE' ? 'name the file in progress.file' : undefined;
}
