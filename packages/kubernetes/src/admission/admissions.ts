import type { V1Pod } from '@kubernetes/client-node';
import {
  type Change,
  currentPods,
  type HostRecord,
  instancesOf,
  type JobRecord,
  type PodRecord,
  type Refusal,
} from '@muster/fleet';
import type { Context } from '../context.ts';
import { isPromoted } from '../facts.ts';
import { ownerUidOf, podIdOf } from '../objects.ts';
import { queueNamedBy } from '../pod-groups.ts';
import { QUEUE_ANNOTATION } from '../scheduler-choice.ts';
import { type Applicant, applicantKey, applicantOf, DEFAULT_QUEUE, isEnqueued, queueOf } from './applicants.ts';
import { Asker } from './asker.ts';
import { type DryRun, dryRun, refusalIn } from './dry-run.ts';
import { podRefused, queueChanged } from './facts.ts';
import { type Limit, Limits } from './limits.ts';
import { isLeftToDefaults } from './quota-rules.ts';
import { Setbacks } from './setbacks.ts';
import { UnboundGroups } from './unbound-groups.ts';
import { verdictOn } from './verdict.ts';

/** Many pods come and go together, and one look serves them all. */
const GATHER_MS = 100;
/** How long placed pods wait for a limit to catch up. */
const AWAIT_LIMIT_MS = 5000;

/** Finds out what the cluster admits, before pods are placed and after, and reports it as facts. */
export class Admissions {
  readonly #context: Context;
  readonly #limits: Limits;
  readonly #setbacks: Setbacks;
  readonly #asker: Asker;
  readonly #unbound: UnboundGroups;
  /** A job's record is replaced with every attempt, so these go with it. */
  readonly #letIn = new WeakSet<JobRecord>();
  readonly #dryRuns = new WeakMap<JobRecord, Promise<DryRun>>();
  readonly #awaitsSince = new Map<string, number>();
  #due: 'some' | 'all' | undefined;

  constructor(context: Context) {
    this.#context = context;
    this.#limits = new Limits(context, () => this.limitChanged());
    this.#setbacks = new Setbacks(context, this.#limits);
    this.#asker = new Asker(context, this.#limits, this.#setbacks);
    this.#unbound = new UnboundGroups(context, (pod, message) => this.#refuse(pod, { message, needsPerson: false }));
  }

  podChanged(object: V1Pod): void {
    this.#unbound.podChanged(object);
    this.useChanged();
  }

  limitChanged(): void {
    this.#lookSoon('all');
  }

  useChanged(): void {
    this.#limits.uses.forget();
    this.#lookSoon('some');
  }

  changed(change: Change): void {
    const { fleet } = this.#context.engine;
    if (change.table === 'pods' || change.table === 'incidents') this.useChanged();
    if (change.table === 'pods' && !change.after?.holding) this.#awaitsSince.delete(change.id);
    if (change.table === 'jobs' || change.table === 'pools') this.#lookAt(change.id);
    if (change.table === 'instanceSets' && change.before?.source !== change.after?.source)
      for (const { id } of instancesOf(fleet, change.id)) this.#lookAt(id);
    if (change.table === 'hosts' && change.before?.node?.problem && !change.after?.node?.problem) this.useChanged();
    if (change.table === 'hosts' && !change.before?.node && change.after?.node)
      for (const { id } of fleet.queuedJobs()) this.#lookAt(id);
  }

  lookAtEverything(): void {
    const { engine, pods } = this.#context;
    this.#limits.uses.forget();
    for (const { id } of [...engine.fleet.jobs.values(), ...engine.fleet.pools.values()]) this.#lookAt(id);
    for (const object of pods.values()) this.#unbound.podChanged(object);
  }

  /** Told when the pod, or something that it needs, could not be created. */
  creationFailed(id: string, error: unknown): void {
    const [pod, refusal] = [this.#context.engine.fleet.pods.get(id), refusalIn(error)];
    if (pod && refusal && this.#isUnmade(pod)) this.#refuse(pod, refusal);
  }

  /** Whether the pod may be created now. A gang's first pod may only if its limits take them all. */
  async letsIn(pod: PodRecord, host: HostRecord, { spec = { containers: [] } }: V1Pod): Promise<boolean> {
    const context = this.#context;
    const { fleet } = context.engine;
    const applicant = applicantOf(fleet, applicantKey(pod.owner));
    const job = applicant?.kind === 'Job' ? applicant.work : undefined;
    if (!applicant || (job && this.#letIn.has(job))) return true;
    const queue = queueOf(context, applicant);
    if (!this.#limits.areKnown || this.#awaitsRanks(applicant)) return false;
    const closed = this.#limits.whyClosed(queue);
    if (closed) return this.#refuse(pod, { message: closed, needsPerson: true });

    const limits = this.#limits.on(spec, pod.namespace, queue);
    const pods = job && limits.length > 0 ? currentPods(fleet, job).filter((each) => this.#isUnmade(each)).length : 1;
    const isUnclear = limits.some(
      ({ hard, used }) => used && Object.keys(hard).some((name) => isLeftToDefaults(spec, name)),
    );
    const known = job && pods > 1 && isUnclear ? await this.#dryRunOf(applicant, job, host) : { spec };
    const application = { ...known, applicant, pods, placed: pod, isEnqueued: isEnqueued(context, applicant) };
    const { refusal, awaited } = verdictOn(fleet, application, limits);
    if (refusal) return this.#refuse(pod, refusal);
    if (awaited) return this.#await(pod, awaited);
    if (job) this.#letIn.add(job);
    return true;
  }

  #dryRunOf(applicant: Applicant, job: JobRecord, host: HostRecord): Promise<DryRun> {
    const answer = this.#dryRuns.get(job) ?? dryRun(this.#context, applicant, host);
    this.#dryRuns.set(job, answer);
    answer.catch(() => this.#dryRuns.delete(job));
    return answer;
  }

  #isUnmade(pod: PodRecord): boolean {
    return (
      pod.state !== 'ended' && this.#context.pods.where(podIdOf, pod.id).every((object) => isPromoted(pod, object))
    );
  }

  /** Volcano or Kueue might give spares the share that their job needs. */
  #awaitsRanks({ kind, work }: Applicant): boolean {
    const { engine, pods } = this.#context;
    if (kind !== 'Spares' || work.phase === 'Running') return false;
    const isBound = (pod: PodRecord): boolean => pod.state === 'ended' || pods.get(pod)?.spec?.nodeName !== undefined;
    return work.queued || !currentPods(engine.fleet, work).every(isBound);
  }

  /** A quota counts a pod until it has ended, so the wait begins only then. */
  #await(pod: PodRecord, { title, used }: Limit): false {
    const { engine, clock } = this.#context;
    const { stoppingByOwner } = engine.fleet;
    const isEnding =
      used && [...stoppingByOwner.keys()].some((id) => stoppingByOwner.first(id)?.namespace === pod.namespace);
    const since = isEnding ? clock.now() : (this.#awaitsSince.get(pod.id) ?? clock.now());
    this.#awaitsSince.set(pod.id, since);
    return (
      clock.now() - since >= AWAIT_LIMIT_MS && this.#refuse(pod, { message: `${title} is full`, needsPerson: false })
    );
  }

  #refuse(pod: PodRecord, refusal: Refusal): false {
    const { engine } = this.#context;
    const applicant = applicantOf(engine.fleet, applicantKey(pod.owner));
    if (applicant) this.#setbacks.note(applicant, refusal, pod.host);
    engine.report(`kubernetes not admitted ${pod.id}`, podRefused(pod.id, refusal));
    return false;
  }

  #lookAt(id: string): void {
    const { fleet } = this.#context.engine;
    const job = fleet.jobs.get(id);
    for (const kind of ['Job', 'Spares', 'Pool'] as const) {
      const key = applicantKey({ kind, uid: id });
      if (!applicantOf(fleet, key) || (kind === 'Job' && job?.phase === 'Running')) this.#setbacks.forget(key);
      this.#asker.look(key);
    }
    if (job?.instance) this.#followQueue(job);
  }

  #followQueue(job: JobRecord): void {
    const { engine, podGroups } = this.#context;
    const [group] = podGroups.where(ownerUidOf, job.id);
    // Its `spec.queue` may have been filled in by a webhook.
    const named = group?.metadata?.annotations?.[QUEUE_ANNOTATION] ?? DEFAULT_QUEUE;
    if (group && job.instance?.revision && named !== (queueNamedBy(engine.fleet, job) ?? DEFAULT_QUEUE))
      engine.report(`kubernetes queue ${job.id}`, queueChanged(job.id));
  }

  #lookSoon(which: 'some' | 'all'): void {
    if (!this.#due) {
      this.#context.clock.after(GATHER_MS, () => {
        const all = this.#due === 'all';
        this.#due = undefined;
        this.#asker.lookAgain(all);
      });
    }
    if (this.#due !== 'all') this.#due = which;
  }
}
