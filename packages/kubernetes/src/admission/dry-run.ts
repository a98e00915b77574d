// What the API server would say to one of a workload's pods, and to its group.
import type { V1Pod, V1PodSpec } from '@kubernetes/client-node';
import type { HostRecord, Refusal } from '@muster/fleet';
import type { Context } from '../context.ts';
import { ApiError } from '../errors.ts';
import { groupFor } from '../job-objects.ts';
import { withinLimitRange } from '../limit-range.ts';
import { loneGroupOf } from '../lone-groups.ts';
import { type Kind, type KubeObject, ownerUidOf, pathOf, POD_GROUPS, PODS } from '../objects.ts';
import { type Applicant, queueOf, sampleOf } from './applicants.ts';

const OVER_QUOTA = /exceeded quota: [^,]+, requested: (\S+),/;
const LONGEST_MESSAGE = 1000;

/** Undefined for an outage, a conflict, or a webhook that cannot be reached: those say nothing of the object. */
export function refusalIn(error: unknown): Refusal | undefined {
  if (!(error instanceof ApiError)) return undefined;
  const { status, message } = error;
  const isRefusal =
    [400, 403, 413, 422].includes(status) || /denied the request|^namespaces ".*" not found/.test(message);
  // Names differ from pod to pod, and the reason should not.
  const words = message
    .replace(/^pods? "[^"]*"/i, 'its pod')
    .trim()
    .slice(0, LONGEST_MESSAGE);
  return isRefusal ? { message: words, needsPerson: !OVER_QUOTA.test(message) } : undefined;
}

export interface DryRun {
  readonly refusal?: Refusal;
  /** Set if a quota refused it, which is admission's last step: what one pod is charged. */
  readonly charges?: Record<string, string>;
  /** With the defaults that admission filled in. */
  readonly spec: V1PodSpec;
  readonly queue: string | undefined;
}

/** Rejects when there is no answer. */
export async function dryRun(context: Context, applicant: Applicant, host: HostRecord): Promise<DryRun> {
  const { fleet } = context.engine;
  const { pod, manifest } = sampleOf(context, applicant, host);
  let queue = queueOf(context, applicant);
  const spec = manifest.spec ?? { containers: [] };
  const post = async <T extends KubeObject>(kind: Kind<T>, body: T): Promise<T> => {
    const path = pathOf(kind, { namespace: pod.namespace });
    return context.api.call<T>('POST', path, { body, query: { dryRun: 'All' } }).catch((error: unknown) => {
      // Storage comes after admission, and a webhook with side effects can be asked only in earnest.
      if (error instanceof ApiError && /already exists|does not support dry run/.test(error.message)) return body;
      throw error;
    });
  };
  try {
    if (queue !== undefined && applicant.kind !== 'Job') await post(POD_GROUPS, loneGroupOf(fleet, pod, manifest));
    else if (
      queue !== undefined &&
      applicant.kind === 'Job' &&
      context.podGroups.where(ownerUidOf, pod.owner.uid).length === 0
    )
      queue = (await post(POD_GROUPS, groupFor(fleet, applicant.work, pod))).spec.queue ?? queue;
    const admitted = await withinLimitRange(manifest, (each: V1Pod) => post(PODS, each));
    return { spec: admitted.spec ?? spec, queue };
  } catch (error) {
    const refusal = refusalIn(error);
    if (!refusal) throw error;
    const requested = OVER_QUOTA.exec(refusal.message)?.[1]?.split(',');
    const charges = requested && Object.fromEntries(requested.map((pair) => pair.split('=') as [string, string]));
    return { refusal, charges, spec, queue };
  }
}
