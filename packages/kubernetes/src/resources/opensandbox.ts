// OpenSandbox's Pool and BatchSandbox, as its controller 0.2.0 writes them and its server reads them.
import type { V1Container, V1Pod, V1PodTemplateSpec } from '@kubernetes/client-node';
import { amountOf, countEach, isChipResource, MIB, MusterError, requestsOf } from '@muster/model';
import { hasReadyCondition, isTerminating } from '../objects.ts';
import { podsListedIn } from './claim-record.ts';
import {
  type ClaimFormat,
  type Condition,
  condition,
  type CustomObject,
  type Dialect,
  type Observed,
  type Status,
} from './dialect.ts';

export const OPENSANDBOX = 'sandbox.opensandbox.io/v1alpha1';
export const POOL_NAME = 'sandbox.opensandbox.io/pool-name';
export const POOL_REVISION = 'sandbox.opensandbox.io/pool-revision';
export const EVICT = 'pool.opensandbox.io/evict';

const FATAL_WAITS = ['CrashLoopBackOff', 'ImagePullBackOff', 'ErrImagePull', 'CreateContainerConfigError'];
const NO_TASKS = { taskRunning: 0, taskSucceed: 0, taskFailed: 0, taskPending: 0, taskUnknown: 0 };

/** As fields of a template. Memory is rounded down, as it is requested again and may not pass its limit. */
export function needsOf(container: Partial<V1Container> | undefined): Record<'chips' | 'cpu' | 'memoryMiB', number> {
  const asked = requestsOf(container ?? {});
  const [, chips] = Object.entries(asked).find(([name]) => isChipResource(name)) ?? [];
  return { chips: amountOf(chips), cpu: amountOf(asked.cpu), memoryMiB: Math.floor(amountOf(asked.memory) / MIB) };
}

function poolSpecOf({ spec = {} }: CustomObject): unknown {
  const { metadata, spec: pod } = (spec.template ?? {}) as V1PodTemplateSpec;
  const main = pod?.containers?.[0];
  if (!main) throw new MusterError('invalid', 'spec.template.spec.containers: is required');
  const { chips, cpu, memoryMiB } = needsOf(main);
  return {
    template: {
      podTemplate: { ...(metadata && { metadata }), spec: { hostNetwork: false, ...pod } },
      chips,
      cpu,
      ...(memoryMiB > 0 && { memory: `${memoryMiB}Mi` }),
    },
    capacity: spec.capacitySpec,
    recycle: (spec.recycleStrategy as { type?: string } | undefined)?.type,
    scaleStrategy: spec.scaleStrategy,
    updateStrategy: spec.updateStrategy,
    graceSeconds: pod.terminationGracePeriodSeconds,
  };
}

/** Its schema has no place for a reason, so an objection shows only as an event. */
function poolStatusOf({ object, view }: Observed): Status {
  if (view?.kind !== 'Pool') return { total: 0, allocated: 0, available: 0, revision: '', ...object.status };
  const { total, allocated, available, updated, revision } = view.status;
  return { total, allocated, available, updated, revision, observedGeneration: object.metadata.generation };
}

const CLAIM_FORMAT: ClaimFormat = {
  allocated: 'sandbox.opensandbox.io/alloc-status',
  released: 'sandbox.opensandbox.io/alloc-released',
  endpoints: 'sandbox.opensandbox.io/endpoints',
  finalizer: 'pool.sandbox.opensandbox.io/pool-allocation',
  taskFinalizer: 'batch-sandbox.sandbox.opensandbox.io/task-cleanup',
  poolOf: ({ spec }) => (spec?.poolRef as string | undefined) ?? '',
  releaseOf: (object) => podsListedIn(object, 'sandbox.opensandbox.io/alloc-release'),
};

function sandboxSpecOf(object: CustomObject): unknown {
  const { replicas, taskTemplate, shardTaskPatches } = object.spec ?? {};
  if (taskTemplate ?? shardTaskPatches) {
    throw new MusterError(
      'invalid',
      'tasks are unsupported: create the sandbox without env or an entrypoint of its own',
    );
  }
  const pool = CLAIM_FORMAT.poolOf(object);
  // Clearing the poolRef of one that was granted pods gives them back.
  if (pool === '' && !object.metadata.annotations?.[CLAIM_FORMAT.allocated]) {
    throw new MusterError('invalid', 'template mode is unsupported: name a pool in spec.poolRef');
  }
  return { pool, replicas, release: CLAIM_FORMAT.releaseOf(object) };
}

function isReady(pod: V1Pod): boolean {
  return pod.status?.phase === 'Running' && !isTerminating(pod) && hasReadyCondition(pod);
}

/** Once a pod has failed, the sandbox stays failed. */
function podFailure({ object, pods = [] }: Observed): Condition | undefined {
  const earlier = object.status?.conditions?.find(
    ({ type, reason }) => type === 'PodFailed' && FATAL_WAITS.includes(reason),
  );
  const waits = pods.flatMap(({ status }) =>
    (status?.containerStatuses ?? [])
      .map(({ state }) => state?.waiting?.reason ?? '')
      .filter((reason) => FATAL_WAITS.includes(reason))
      .slice(0, 1),
  );
  const [commonest] = [...countEach(waits)].sort(([, a], [, b]) => b - a).map(([reason]) => reason);
  return commonest
    ? condition('PodFailed', true, commonest, `${waits.length} of ${pods.length} pods failed, most with ${commonest}`)
    : earlier;
}

function sandboxStatusOf(observed: Observed): Status {
  const { object, view, objection, pods } = observed;
  const counts = pods
    ? {
        replicas: pods.length,
        allocated: pods.filter(({ spec, status }) => spec?.nodeName ?? status?.podIP).length,
        ready: pods.filter(isReady).length,
      }
    : { replicas: 0, allocated: 0, ready: 0, ...object.status };
  // What Muster does not follow takes nothing from a sandbox that has its pods, as one of the earlier controller's does.
  const refusal =
    objection && objection.reason !== 'Recovering' && (pods ?? []).length === 0
      ? condition('PodFailed', true, objection.reason, objection.message)
      : undefined;
  const failure = podFailure(observed);
  const phase = failure || (refusal && counts.ready === 0) ? 'Failed' : counts.ready > 0 ? 'Succeed' : 'Pending';
  const waitsFor = view?.kind === 'Claim' ? view.status.reason : (objection?.message ?? '');
  const conditions = [
    phase === 'Succeed' && condition('Ready', true, 'PodsReady', 'Sandbox is running'),
    phase === 'Pending' && condition('Progressing', true, 'Creating', waitsFor),
    failure ?? refusal,
    object.spec?.pause === true && condition('PauseFailed', true, 'Unsupported', 'pausing is unsupported'),
  ].filter((each) => typeof each === 'object');
  const { generation } = object.metadata;
  return {
    ...NO_TASKS,
    ...object.status,
    ...counts,
    phase,
    conditions,
    observedGeneration: generation,
    pauseObservedGeneration: generation,
  };
}

export const OPENSANDBOX_DIALECTS: Dialect[] = [
  {
    apiVersion: OPENSANDBOX,
    objectKind: 'Pool',
    plural: 'pools',
    kind: 'Pool',
    specOf: poolSpecOf,
    statusOf: poolStatusOf,
  },
  {
    apiVersion: OPENSANDBOX,
    objectKind: 'BatchSandbox',
    plural: 'batchsandboxes',
    kind: 'Claim',
    claim: CLAIM_FORMAT,
    specOf: sandboxSpecOf,
    statusOf: sandboxStatusOf,
  },
];
