// The controllers that make gangs without a PodGroup: how each marks its pods, and what its object says of them.
import type { V1JobSpec, V1Pod, V1PodFailurePolicy } from '@kubernetes/client-node';
import { limits } from '@muster/model';
import { isTerminating, type Kind, type KubeObject, labelOf } from '../objects.ts';
import { VOLCANO } from '../scheduler-choice.ts';
import { gangKeyOf } from './gang.ts';
import { asksForProtection } from './labels.ts';

const JOB_SET = 'jobset.sigs.k8s.io/';
export const LWS = 'leaderworkerset.sigs.k8s.io/';
const KUBEFLOW = 'training.kubeflow.org/';
const COMPLETION_INDEX = 'batch.kubernetes.io/job-completion-index';

interface JobSetSpec {
  replicatedJobs?: {
    name: string;
    replicas?: number;
    dependsOn?: { status: string }[];
    template?: { spec?: V1JobSpec };
  }[];
}

/** What is read of any of these kinds. Each has been through its own CRD's schema. */
export interface OwnerObject extends KubeObject {
  spec?: JobSetSpec & {
    suspend?: boolean;
    completionMode?: string;
    podFailurePolicy?: V1PodFailurePolicy;
    parallelism?: number;
    completions?: number;
    replicas?: number;
    leaderWorkerTemplate?: { size?: number };
    runPolicy?: { suspend?: boolean };
  } & { [role: `${string}ReplicaSpecs`]: Record<string, { replicas?: number }> | undefined };
  status?: { succeeded?: number; conditions?: { type: string; status: string; message?: string }[] };
}

/** The owner's name, and where it has several gangs, which. */
export interface Place {
  owner: string;
  group?: string | undefined;
}

interface Around {
  /** Those of the gang. */
  pods: readonly V1Pod[];
  /** A Job of the same namespace. */
  jobNamed: (name: string) => OwnerObject | undefined;
}

export interface Controller {
  /** Begins the names of its gangs. */
  readonly id: string;
  readonly kind: string;
  readonly resource: Kind<OwnerObject>;
  placeOf(pod: V1Pod): Place | undefined;
  /** Where it has several gangs. */
  groupsOf?(owner: OwnerObject): string[];
  /** How many pods should run now, leaving out those that have finished. Undefined if it has no such gang. */
  sizeOf(owner: OwnerObject, place: Place, around: Around): number | undefined;
}

export function jobNameOf({ metadata }: V1Pod): string | undefined {
  return metadata?.ownerReferences?.find(({ apiVersion, kind }) => apiVersion === 'batch/v1' && kind === 'Job')?.name;
}

/** One that exits 0 because it is being deleted has not. */
export function isFinished(pod: V1Pod): boolean {
  return pod.status?.phase === 'Succeeded' && !isTerminating(pod);
}

export function isSuspended({ spec }: OwnerObject): boolean {
  return spec?.suspend ?? spec?.runPolicy?.suspend ?? false;
}

/** A Job says which way it will end before its pods have gone. */
export function endOf({ status }: OwnerObject): { outcome: 'Succeeded' | 'Failed'; message: string } | undefined {
  for (const { type, status: value, message = '' } of status?.conditions ?? []) {
    if (value !== 'True') continue;
    if (['Failed', 'FailureTarget'].includes(type)) return { outcome: 'Failed', message };
    if (['Complete', 'Completed', 'Succeeded', 'SuccessCriteriaMet'].includes(type))
      return { outcome: 'Succeeded', message };
  }
  return undefined;
}

function podsWantedBy({
  spec,
  status,
}: Pick<OwnerObject, 'spec' | 'status'> | { spec?: V1JobSpec; status?: undefined }): number {
  const { parallelism = 1, completions = parallelism } = spec ?? {};
  return Math.max(Math.min(parallelism, completions - (status?.succeeded ?? 0)), 0);
}

/** For a count that is walked. Anyone may ask for billions. */
function bounded(replicas: number): number {
  return Math.min(replicas, limits.replicas);
}

function placeNamed(owner: string | undefined): Place | undefined {
  return owner ? { owner } : undefined;
}

/** Also what Kubeflow Trainer makes of a TrainJob. */
const JOB_SETS: Controller = {
  id: 'jobset',
  kind: 'JobSet',
  resource: { root: '/apis/jobset.x-k8s.io/v1alpha2', plural: 'jobsets' },
  placeOf: (pod) => placeNamed(labelOf(pod, `${JOB_SET}jobset-name`)),
  sizeOf({ spec }, { owner }, { jobNamed }) {
    let size = 0;
    for (const { name, replicas = 1, dependsOn = [], template = {} } of spec?.replicatedJobs ?? []) {
      const comesLater = dependsOn.some(({ status }) => status === 'Complete');
      for (let index = 0; index < bounded(replicas); index++) {
        const job = jobNamed(`${owner}-${name}-${index}`);
        if (job) size += endOf(job)?.outcome === 'Succeeded' ? 0 : podsWantedBy(job);
        else if (!comesLater) size += podsWantedBy(template);
      }
    }
    return size;
  },
};

const LEADER_WORKER_SETS: Controller = {
  id: 'lws',
  kind: 'LeaderWorkerSet',
  resource: { root: '/apis/leaderworkerset.x-k8s.io/v1', plural: 'leaderworkersets' },
  placeOf(pod) {
    const [owner, group] = [labelOf(pod, `${LWS}name`), labelOf(pod, `${LWS}group-index`)];
    return owner && group ? { owner, group } : undefined;
  },
  groupsOf: ({ spec }) => Array.from({ length: bounded(spec?.replicas ?? 1) }, (_, index) => String(index)),
  sizeOf({ spec }, { group }, { pods: [pod] }) {
    // A rolling update adds groups beyond `replicas`, and leaves the old ones their size.
    if (pod) return Number(pod.metadata?.annotations?.[`${LWS}size`]) || (spec?.leaderWorkerTemplate?.size ?? 1);
    return Number(group) < (spec?.replicas ?? 1) ? (spec?.leaderWorkerTemplate?.size ?? 1) : undefined;
  },
};

function kubeflow(kind: string, operator = `${kind.toLowerCase()}-controller`, version = 'v1'): Controller {
  return {
    id: kind.toLowerCase() + version,
    kind,
    resource: { root: `/apis/kubeflow.org/${version}`, plural: `${kind.toLowerCase()}s` },
    // Ascend's operator puts the same labels on its pods, under a name of its own.
    placeOf: (pod) =>
      labelOf(pod, `${KUBEFLOW}operator-name`) === operator
        ? placeNamed(labelOf(pod, `${KUBEFLOW}job-name`))
        : undefined,
    sizeOf({ spec = {} }, _place, { pods }) {
      const field = Object.keys(spec).find((name): name is `${string}ReplicaSpecs` => name.endsWith('ReplicaSpecs'));
      const wanted = Object.values((field && spec[field]) ?? {}).reduce((sum, { replicas = 1 }) => sum + replicas, 0);
      return wanted - pods.filter(isFinished).length;
    },
  };
}

export const JOBS: Controller = {
  id: 'job',
  kind: 'Job',
  resource: { root: '/apis/batch/v1', plural: 'jobs' },
  placeOf: (pod) => (pod.metadata?.annotations?.[COMPLETION_INDEX] ? placeNamed(jobNameOf(pod)) : undefined),
  sizeOf: (job) => (job.spec?.completionMode === 'Indexed' ? podsWantedBy(job) : undefined),
};

/** Known by the labels of its pods, so that others' are not watched. Where Volcano binds them, their PodGroup is the gang. */
function replicator(kind: string): Controller {
  return {
    id: kind.toLowerCase(),
    kind,
    resource: { root: '/apis/apps/v1', plural: `${kind.toLowerCase()}s` },
    placeOf(pod) {
      const owner = pod.metadata?.ownerReferences?.find((each) => each.apiVersion === 'apps/v1' && each.kind === kind);
      const isVolcanos = gangKeyOf(pod) !== undefined || pod.spec?.schedulerName === VOLCANO;
      return owner && !isVolcanos && asksForProtection({}, [pod]) ? placeNamed(owner.name) : undefined;
    },
    // Each replica can serve alone.
    sizeOf: ({ spec }, _place, { pods }) => (spec?.replicas === 0 && pods.length === 0 ? undefined : 1),
  };
}

/** The first that knows a pod has it, so a Job is a gang of its own only if it is part of no other. */
export const CONTROLLERS: readonly Controller[] = [
  JOB_SETS,
  LEADER_WORKER_SETS,
  ...['PyTorchJob', 'TFJob', 'XGBoostJob', 'PaddleJob', 'JAXJob', 'MPIJob'].map((kind) => kubeflow(kind)),
  kubeflow('MPIJob', 'mpi-operator', 'v2beta1'),
  JOBS,
  ...['ReplicaSet', 'StatefulSet'].map(replicator),
];
