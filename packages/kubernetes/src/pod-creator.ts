import type { Gang } from '@muster/engine';
import { isCurrent, type JobRecord, type PodRecord, templateOfRank } from '@muster/fleet';
import { messageOf } from '@muster/model';
import type { Context } from './context.ts';
import { planEdit } from './facts.ts';
import { reachableGang } from './job-layout.ts';
import type { JobObjects } from './job-objects.ts';
import { podIdOf } from './marks.ts';
import { needsPlaceholder, objectName, podManifest, possibleNames } from './pod-manifest.ts';
import { hasTerminated } from './pod-status.ts';
import { WorkQueue } from './work-queue.ts';

const HOSTS_AT_ONCE = 32;
/** Keeps a job from spinning on a node whose kubelet turns every pod away. */
const AFTER_REJECTION_MS = 5000;
const NANOSECONDS_PER_MS = 1_000_000n;

/** Creates pods, one at a time on each host: the Ascend plugin tells them apart only by the order of their times. */
export class PodCreator {
  readonly #context: Context;
  readonly #jobObjects: JobObjects;
  readonly #queue: WorkQueue;
  readonly #inFlight = new Map<string, Promise<unknown>>();
  /** The pods whose last create failed, and may have landed all the same. */
  readonly #inDoubt = new Set<string>();
  readonly #rejectedAt = new Map<string, number>();
  /** A job's record is replaced with every attempt. */
  readonly #gangs = new WeakMap<JobRecord, Gang>();
  readonly #isSeen: (pod: PodRecord) => boolean;
  #lastDecidedAt = 0n;

  /** `isSeen` says whether the pod's object exists or once did. */
  constructor(context: Context, jobObjects: JobObjects, isSeen: (pod: PodRecord) => boolean) {
    this.#context = context;
    this.#jobObjects = jobObjects;
    this.#isSeen = isSeen;
    this.#queue = new WorkQueue({
      ...context,
      concurrency: HOSTS_AT_ONCE,
      work: (id) => this.#create(id),
      onError: (id, error) => this.noteTrouble(id, `cannot be created: ${messageOf(error)}`),
    });
  }

  add({ id, host }: PodRecord): void {
    const waitMs = (this.#rejectedAt.get(host) ?? -Infinity) + AFTER_REJECTION_MS - this.#context.clock.now();
    if (waitMs > 0) this.#queue.addAfter(waitMs, id, host);
    else this.#queue.add(id, host);
  }

  slowDown(host: string): void {
    this.#rejectedAt.set(host, this.#context.clock.now());
  }

  /** Resolves once no create of this pod is under way. */
  async settled(id: string): Promise<void> {
    await this.#inFlight.get(id)?.catch(() => {});
  }

  noteTrouble(id: string, trouble: string): void {
    this.#context.engine.report(`kubernetes trouble ${id}`, {
      plan: (world) => planEdit(world, id, (pod) => (this.#isSeen(pod) ? pod : { ...pod, trouble })),
    });
  }

  stop(): void {
    this.#queue.clear();
  }

  async #create(id: string): Promise<void> {
    const { engine, pods, podGroups, volcanoPicksChips } = this.#context;
    const { fleet } = engine;
    if (this.#inDoubt.has(id)) await this.#lookFor(id);
    const pod = fleet.pods.get(id);
    const host = fleet.hosts.get(pod?.host ?? '');
    if (!pod || !host?.node || !isCurrent(pod) || pod.state === 'ended' || pod.doomed || this.#isSeen(pod)) return;
    const job = fleet.jobs.get(pod.owner.uid);
    const template = job ? templateOfRank(job, pod.rank) : fleet.pools.get(pod.owner.uid)?.spec.template;
    // The pod is added again when what it waits for has happened.
    if (!template || this.#waitsForChips(pod) || (job && !this.#jobObjects.areReadyFor(job))) return;
    if (volcanoPicksChips && !podGroups.served)
      throw new Error('--volcano-picks-chips is set, but Volcano is not installed');

    const gang = job && this.#gangOf(job);
    const placement = { fleet, pod, host, template, gang, viaVolcano: podGroups.served, volcanoPicksChips };
    const creating = pods.create(podManifest({ ...placement, decidedAt: this.#nextTime() }));
    this.#inFlight.set(id, creating);
    this.#inDoubt.add(id);
    const object = await creating.finally(() => this.#inFlight.delete(id));
    this.#inDoubt.delete(id);
    if (podIdOf(object) !== id) throw new Error(`another pod is named ${objectName(pod, needsPlaceholder(pod))}`);
  }

  /** A second create would not do: while it is on its way, the first pod may run and be deleted. */
  async #lookFor(id: string): Promise<void> {
    const { engine, pods } = this.#context;
    const pod = engine.fleet.pods.get(id);
    if (pod) for (const name of possibleNames(pod)) await pods.fetch({ namespace: pod.namespace, name });
    this.#inDoubt.delete(id);
  }

  #waitsForChips(pod: PodRecord): boolean {
    const { engine, pods } = this.#context;
    const placeholder = needsPlaceholder(pod) ? undefined : pods.get({ ...pod, name: objectName(pod, true) });
    return (
      (placeholder !== undefined && !hasTerminated(placeholder)) ||
      pod.after.some((id) => (engine.fleet.pods.get(id)?.state ?? 'ended') !== 'ended')
    );
  }

  #gangOf(job: JobRecord): Gang {
    const gang = this.#gangs.get(job) ?? reachableGang(this.#context.engine.fleet, job);
    this.#gangs.set(job, gang);
    return gang;
  }

  #nextTime(): bigint {
    const now = BigInt(Math.floor(this.#context.clock.now())) * NANOSECONDS_PER_MS;
    return (this.#lastDecidedAt = now > this.#lastDecidedAt ? now : this.#lastDecidedAt + 1n);
  }
}
