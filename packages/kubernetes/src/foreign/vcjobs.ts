// Volcano's own kind of job, which has policies of its own, and deletes its PodGroup whenever it restarts or ends.
import type { V1Pod } from '@kubernetes/client-node';
import { type ForeignJob, type ForeignJobRecord, gangNameOf, gangSizeOf } from '@muster/fleet';
import type { Cache } from '../cache.ts';
import type { Context } from '../context.ts';
import { hasStatus } from '../errors.ts';
import { isTerminating, keyOf, type Kind, type KubeObject } from '../objects.ts';
import type { Gang } from './gang.ts';

const VERSION = 'volcano.sh/job-version';
/** How long a group may take to come back, for a coordinator that may not read vcjobs. */
const REMADE_WITHIN_MS = 120_000;
const ENDINGS = ['Completed', 'Failed', 'Aborted', 'Terminated'];

interface Vcjob extends KubeObject {
  spec?: { maxRetry?: number };
  status?: { state?: { phase?: string }; retryCount?: number };
}

const VCJOBS: Kind<Vcjob> = { root: '/apis/batch.volcano.sh/v1alpha1', plural: 'jobs' };

export function isRestartedByVolcano({ metadata }: V1Pod): boolean {
  return metadata?.annotations?.['volcano.sh/controller-out-of-sync'] !== undefined;
}

/** False if a policy has restarted only some of them. */
export function areOfOneRun(pods: readonly V1Pod[]): boolean {
  return new Set(pods.map(({ metadata }) => metadata?.annotations?.['volcano.sh/job-retry-count'])).size <= 1;
}

/**
 * Volcano applies no policy to a pod of an earlier version of its job, and only replaces it. So the end of a pod whose
 * version is below zero spends none of `maxRetry`, and aborts nothing. Undefined if the pod is already as wanted.
 */
export function policyAnnotation({ metadata }: V1Pod, { exempt }: { exempt: boolean }): object | undefined {
  const version = Number(metadata?.annotations?.[VERSION]);
  return Number.isInteger(version) && version < 0 !== exempt ? { [VERSION]: String(-1 - version) } : undefined;
}

function groupNameOf({ name, uid }: { name?: string; uid?: string } = {}): string {
  return `${name}-${uid}`;
}

/** Stands in for a vcjob's PodGroup while there is none. */
export class Vcjobs {
  readonly #context: Context;
  readonly #cache: Cache<Vcjob>;
  readonly #look: (key: string) => void;
  /** By job, while vcjobs cannot be read. */
  readonly #awaitedUntil = new Map<string, number>();

  constructor(context: Context, look: (key: string) => void, onState: () => void) {
    this.#context = context;
    this.#look = look;
    this.#cache = context.watch(VCJOBS, {
      optional: true,
      onChange: ({ metadata }) => look(keyOf({ namespace: metadata?.namespace, name: groupNameOf(metadata) })),
      onState,
    });
  }

  /** Undefined if the job is no vcjob, or that is gone. */
  gangBetweenGroups(job: ForeignJobRecord): Gang | undefined {
    const { namespace, labels } = job;
    const { owner } = job.foreign;
    const name = gangNameOf(job);
    if (owner.kind !== 'Job' || name !== groupNameOf(owner)) return undefined;
    const marked = { metadata: { labels, annotations: labels } };
    const gang = { namespace, name, owner, size: gangSizeOf(job), marked, running: false };
    if (hasStatus(this.#cache.problem, 403)) return this.#isAwaited(job) ? gang : undefined;
    if (!this.#cache.synced) return gang;
    const vcjob = this.#cache.get({ namespace, name: owner.name });
    if (vcjob?.metadata?.uid !== owner.uid || isTerminating(vcjob)) return undefined;
    return { ...gang, ended: endOf(vcjob) };
  }

  /** Its group is back, or it is forgotten. */
  stopWaitingFor({ id }: ForeignJobRecord): void {
    this.#awaitedUntil.delete(id);
  }

  #isAwaited(job: ForeignJobRecord): boolean {
    const { clock } = this.#context;
    const until = this.#awaitedUntil.get(job.id);
    if (until !== undefined) return clock.now() < until;
    this.#awaitedUntil.set(job.id, clock.now() + REMADE_WITHIN_MS);
    clock.after(REMADE_WITHIN_MS + 1000, () => this.#look(keyOf({ ...job, name: gangNameOf(job) })));
    return true;
  }
}

function endOf({ spec, status }: Vcjob): ForeignJob['ended'] {
  const state = status?.state?.phase ?? '';
  if (!ENDINGS.includes(state)) return undefined;
  const isSpent = state === 'Failed' && (status?.retryCount ?? 0) >= (spec?.maxRetry ?? Infinity);
  const why = isSpent ? `, as its own policies used up its maxRetry of ${spec?.maxRetry}` : '';
  return { succeeded: state === 'Completed', reason: `its vcjob is ${state}${why}` };
}
