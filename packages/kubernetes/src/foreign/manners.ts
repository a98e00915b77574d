// How to delete a pod so that its controller makes it again, and holds nothing against its job.
import type { V1DeleteOptions, V1Pod, V1PodFailurePolicyRule } from '@kubernetes/client-node';
import { timeOf } from '@muster/fleet';
import type { Context } from '../context.ts';
import { ignoring } from '../errors.ts';
import { isTerminating, labelOf, pathOf, PODS } from '../objects.ts';
import { hasTerminated } from '../pod-status.ts';
import { jobNameOf, LWS } from './controllers.ts';

/** A Job counts a pod's end only while the pod has it. The Job takes it off itself when it is suspended. */
const TRACKING = 'batch.kubernetes.io/job-tracking';
/** On a pod that Muster has taken it from. */
const UNTRACKED = 'muster.dev/untracked';
const DISRUPTION = 'DisruptionTarget';

/** Those of the `podFailurePolicy` of the pod's Job. */
export type Rules = readonly V1PodFailurePolicyRule[];

function isOfTrainingOperator({ metadata }: V1Pod): boolean {
  return metadata?.ownerReferences?.some(({ apiVersion }) => apiVersion === 'kubeflow.org/v1') ?? false;
}

/** It has ended, and its controller replaces it or gives up without its being deleted. So it keeps its log. */
export function staysWhenEnded(pod: V1Pod): boolean {
  return hasTerminated(pod) && !isTerminating(pod) && (jobNameOf(pod) !== undefined || isOfTrainingOperator(pod));
}

/** Whether a disruption is judged before any rule that could fail the Job, and does not fail it. */
function excusesDisruption(rules: Rules): boolean {
  const isOnDisruption = ({ onPodConditions = [] }: V1PodFailurePolicyRule): boolean =>
    onPodConditions.some(({ type, status }) => type === DISRUPTION && status === 'True');
  const first = rules.find((rule) => rule.action === 'FailJob' || isOnDisruption(rule));
  return first !== undefined && first.action !== 'FailJob';
}

function isDisrupted({ status }: V1Pod): boolean {
  return status?.conditions?.some(({ type, status: value }) => type === DISRUPTION && value === 'True') ?? false;
}

async function patch({ api, pods }: Context, pod: V1Pod, part: '' | '/status', body: object): Promise<void> {
  const path = pathOf(PODS, { ...pod.metadata }) + part;
  const patched = await api.call<V1Pod>('PATCH', path, { body, patch: 'strategic-merge' }).catch(ignoring(404, 409));
  if (patched) pods.remember(patched);
}

/** For every pod of a gang before any is deleted, as the first to go may crash the others. */
export async function excuse(context: Context, pod: V1Pod, rules: Rules): Promise<void> {
  const { uid, finalizers } = pod.metadata ?? {};
  if (!finalizers?.includes(TRACKING) || pod.status?.phase === 'Succeeded') return;
  if (excusesDisruption(rules) && !isDisrupted(pod)) {
    // Without a time, Kubernetes takes it for stale at once, and withdraws it.
    const lastTransitionTime = timeOf(context.clock.now());
    const condition = {
      lastTransitionTime,
      type: DISRUPTION,
      status: 'True',
      reason: 'DeletionByMuster',
      message: 'its job is restarted',
    };
    const body = { metadata: { uid }, status: { conditions: [condition] } };
    // Without this right, `disown` does as well.
    await patch(context, pod, '/status', body).catch(ignoring(403));
  }
  const annotations = { [UNTRACKED]: 'true' };
  await patch(context, pod, '', { metadata: { uid, annotations, '$deleteFromPrimitiveList/finalizers': [TRACKING] } });
}

/** For a pod that is not deleted after all. Its Job would not count its success, and would run it again. */
export async function withdrawExcuse(context: Context, pod: V1Pod): Promise<void> {
  const { uid, annotations } = pod.metadata ?? {};
  if (!annotations?.[UNTRACKED] || isTerminating(pod) || hasTerminated(pod)) return;
  await patch(context, pod, '', { metadata: { uid, annotations: { [UNTRACKED]: null }, finalizers: [TRACKING] } });
}

/** The leader with which a worker of a LeaderWorkerSet goes. Deleted by itself, the worker would be made twice. */
export function leaderNameOf({ metadata }: V1Pod): string | undefined {
  return metadata?.annotations?.[`${LWS}leader-name`];
}

/** A leader is deleted as its controller does it: its workers go first, and no new leader meets an old worker. */
export function deleteOptionsOf(pod: V1Pod): V1DeleteOptions {
  return labelOf(pod, `${LWS}worker-index`) === '0' ? { propagationPolicy: 'Foreground' } : {};
}

/**
 * For a pod that is being deleted. Kubeflow's training operator, and a rule that fails a Job on an exit code, would judge
 * the job by how it ends. Neither looks at a pod that it does not control, nor adopts one that is going.
 */
export async function disown(context: Context, pod: V1Pod, rules: Rules): Promise<void> {
  const mayFailJob = rules.some(({ action, onExitCodes }) => action === 'FailJob' && onExitCodes);
  const isJudged = isOfTrainingOperator(pod) || (mayFailJob && !(excusesDisruption(rules) && isDisrupted(pod)));
  const owner = pod.metadata?.ownerReferences?.find(({ controller }) => controller);
  if (!isJudged || !owner) return;
  const ownerReferences = [{ uid: owner.uid, controller: false }];
  await patch(context, pod, '', { metadata: { uid: pod.metadata?.uid, ownerReferences } });
}
