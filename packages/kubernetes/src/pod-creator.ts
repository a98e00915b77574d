import { mayHaveRun, type Roster } from '@muster/agents';
import { isCurrent, jobOfRank, type JobRecord, type PodRecord, templateOf } from '@muster/fleet';
import { BRIEFED_LEVEL } from '@muster/model';
import type { Context } from './context.ts';
import { reachableRoster } from './job-layout.ts';
import { withLargeFiles } from './large-files.ts';
import { withinLimitRange } from './limit-range.ts';
import { podIdOf } from './objects.ts';
import { needsPlaceholder, objectName, podManifest } from './pod-manifest.ts';
import { hasTerminated } from './pod-status.ts';
import type { PodTracker } from './pod-tracker.ts';
import { schedulerOf } from './scheduler-choice.ts';
import { WorkQueue } from './work-queue.ts';

const HOSTS_AT_ONCE = 32;
/** Keeps a job from spinning on a node whose kubelet turns every pod away. */
const AFTER_REJECTION_MS = 5000;
const ASK_LIMITS_AGAIN_MS = 250;
const NANOSECONDS_PER_MS = 1_000_000n;

/** Creates pods, one at a time on each host: the Ascend plugin tells them apart only by the order of their times. */
export class PodCreator {
  readonly #context: Context;
  readonly #tracker: PodTracker;
  readonly #queue: WorkQueue;
  readonly #rejectedAt = new Map<string, number>();
  /** A job's record is replaced with every attempt. */
  readonly #gangs = new WeakMap<JobRecord, Roster>();
  #lastDecidedAt = 0n;

  constructor(context: Context, tracker: PodTracker) {
    this.#context = context;
    this.#tracker = tracker;
    this.#queue = new WorkQueue(context, HOSTS_AT_ONCE, (id) => this.#create(id), tracker.creationFailed);
  }

  add({ id, host }: PodRecord): void {
    const waitMs = (this.#rejectedAt.get(host) ?? -Infinity) + AFTER_REJECTION_MS - this.#context.clock.now();
    if (waitMs > 0) this.#queue.addAfter(waitMs, id, host);
    else this.#queue.add(id, host);
  }

  slowDown(host: string): void {
    this.#rejectedAt.set(host, this.#context.clock.now());
  }

  async #create(id: string): Promise<void> {
    const { engine, pods, volcanoPicksChips } = this.#context;
    const { fleet } = engine;
    const { creates } = this.#tracker;
    const asked = fleet.pods.get(id);
    // The lane must not wait for an agent that is away, and its hello brings the pod back.
    if (!asked || !fleet.hosts.get(asked.host)?.connected || mayHaveRun(asked)) return;
    if (creates.isInDoubt(asked) && !(await this.#tracker.isAbsent(asked))) return;
    const pod = fleet.pods.get(id);
    const host = fleet.hosts.get(pod?.host ?? '');
    if (!pod || !host?.node || !isCurrent(pod) || pod.state === 'ended' || pod.mustReplace || this.#tracker.isSeen(pod))
      return;
    if (pod.obstacle !== undefined) return;
    // Only the agent's hello can show that the database was rolled back, and that the pod may have run already.
    if (!host.connected || mayHaveRun(pod)) return;
    const job = jobOfRank(fleet, pod);
    const template = templateOf(fleet, pod);
    // The pod is added again when what it waits for has happened.
    if (!template || this.#waitsForChips(pod) || (job && !this.#tracker.jobObjects.areReadyFor(job))) return;
    const scheduler = schedulerOf(this.#context, template, job);
    if (volcanoPicksChips && !this.#context.podGroups.served)
      throw new Error('--volcano-picks-chips is set, but Volcano is not installed');
    const largeFiles = job ? this.#tracker.jobObjects.largeFiles.of(job.id) : [];
    if (largeFiles.length > 0 && (host.facts.agentLevel ?? 1) < BRIEFED_LEVEL)
      throw new Error(
        `its rank table or list of peers is too large for a ConfigMap, and the agent of ${host.id} too old to write it`,
      );
    if (!creates.announce(pod)) return;

    const gang = job && (this.#gangs.get(job) ?? reachableRoster(fleet, job));
    if (gang) this.#gangs.set(job, gang);
    const placement = { fleet, pod, host, template, gang, scheduler, volcanoPicksChips };
    const manifest = withLargeFiles(podManifest({ ...placement, decidedAt: this.#nextTime() }), largeFiles);
    if (!(await this.#tracker.admissions.letsIn(pod, host, manifest)))
      return this.#queue.addAfter(ASK_LIMITS_AGAIN_MS, id, pod.host);
    await this.#tracker.loneGroups.makeFor(pod, manifest);
    // It may have been stopped or given a rank meanwhile.
    if (fleet.pods.get(id) !== pod) return this.add(pod);
    const object = await creates.send(id, () => withinLimitRange(manifest, (each) => pods.create(each)));
    if (podIdOf(object) !== id) throw new Error(`another pod is named ${objectName(pod)}`);
  }

  #waitsForChips(pod: PodRecord): boolean {
    const { engine, pods } = this.#context;
    const placeholder = needsPlaceholder(pod) ? undefined : pods.get({ ...pod, name: objectName(pod, true) });
    return (
      (placeholder !== undefined && !hasTerminated(placeholder)) ||
      pod.after.some((id) => (engine.fleet.pods.get(id)?.state ?? 'ended') !== 'ended')
    );
  }

  #nextTime(): bigint {
    const now = BigInt(Math.floor(this.#context.clock.now())) * NANOSECONDS_PER_MS;
    return (this.#lastDecidedAt = now > this.#lastDecidedAt ? now : this.#lastDecidedAt + 1n);
  }
}
