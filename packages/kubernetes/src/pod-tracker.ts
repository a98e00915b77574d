import type { V1Pod } from '@kubernetes/client-node';
import { mayHaveRun } from '@muster/agents';
import type { Fact, OtherPod, PodRecord } from '@muster/fleet';
import { messageOf } from '@muster/model';
import { Admissions } from './admission/admissions.ts';
import type { Context } from './context.ts';
import { CreateLedger } from './create-ledger.ts';
import {
  isPromoted,
  isUnknownToHost,
  podDisappeared,
  podEnded,
  podSeen,
  podTroubled,
  podVanished,
  reportTrouble,
  unknownPodSeen,
} from './facts.ts';
import { JobObjects } from './job-objects.ts';
import { LoneGroups } from './lone-groups.ts';
import { hostOfNode } from './node-facts.ts';
import { isTerminating, podIdOf } from './objects.ts';
import { awaitsCheck, checkObstacle } from './obstacles.ts';
import { PodCreator } from './pod-creator.ts';
import { PodFollower } from './pod-follower.ts';
import { GROUP_ANNOTATION, groupName } from './pod-groups.ts';
import { needsPlaceholder } from './pod-manifest.ts';
import {
  boundNodeOf,
  hasTerminated,
  isLeftover,
  isPlaceholder,
  nodeNameOf,
  reportOf,
  wasRejected,
} from './pod-status.ts';
import { WorkQueue } from './work-queue.ts';

const CALLS_AT_ONCE = 32;
const ASK_AGENT_AGAIN_MS = 500;
/** That a pod now exists decides nothing, so such news shares one commit and one pass over its job. */
const GATHER_ARRIVALS_MS = 250;
/** The least that still has the kubelet confirm the end. With 0 the object would go at once, whatever runs. */
const KILL_GRACE_SECONDS = 1;

/** No group has this name. Volcano would make one for a pod that named none. */
const NO_GROUP = 'muster-ended';

/** A pod that has failed stays for its log, and Volcano would go on counting it as a member. */
function mustLeaveGroup(pod: PodRecord | undefined, object: V1Pod): boolean {
  const isMember = pod?.stop && object.metadata?.annotations?.[GROUP_ANNOTATION] === groupName(pod.owner.name);
  return Boolean(isMember) && hasTerminated(object) && !isTerminating(object);
}

/** Compares each pod with its Kubernetes pod: reports what it sees, deletes, and says what is to be created. */
export class PodTracker {
  readonly jobObjects: JobObjects;
  readonly loneGroups: LoneGroups;
  readonly admissions: Admissions;
  readonly creates: CreateLedger;
  readonly #context: Context;
  readonly #creator: PodCreator;
  readonly #follower: PodFollower;
  readonly #deletions: WorkQueue;
  readonly #obstacles: WorkQueue;
  /** The last state of objects that have gone, until their pods have ended. */
  readonly #gone = new Map<string, V1Pod>();
  readonly #unproven = new Set<string>();
  /** Hosts on which someone else's pod may be unproven. */
  readonly #unprovenHosts = new Set<string>();
  readonly #arrivals = new Set<string>();
  #isAsking = false;

  constructor(context: Context) {
    this.#context = context;
    this.jobObjects = new JobObjects(context, this);
    this.loneGroups = new LoneGroups(context);
    this.admissions = new Admissions(context);
    this.creates = new CreateLedger(context);
    this.#creator = new PodCreator(context, this);
    this.#follower = new PodFollower(context, this.jobObjects.largeFiles, (id) => this.look(id));
    const onError = (id: string, error: unknown): void =>
      reportTrouble(context, id, `cannot be deleted: ${messageOf(error)}`);
    this.#deletions = new WorkQueue(context, CALLS_AT_ONCE, (id) => this.#delete(id), onError);
    this.#obstacles = new WorkQueue(context, CALLS_AT_ONCE, (id) => checkObstacle(context, this.creates, id));
  }

  /** The pods that have gone from the API server, and may run on. */
  get unproven(): ReadonlySet<string> {
    return this.#unproven;
  }

  objectChanged(object: V1Pod, gone: boolean): void {
    const id = podIdOf(object);
    if (id === undefined) return;
    const pod = this.#context.engine.fleet.pods.get(id);
    if (pod && pod.state !== 'ended') {
      if (gone && !isPromoted(pod, object)) this.#gone.set(id, object);
      this.creates.objectChanged(pod, object, gone);
      if (wasRejected(object)) this.#creator.slowDown(pod.host);
    }
    this.look(id);
  }

  look(id: string, mayGather = true): void {
    const { engine, isSynced } = this.#context;
    if (!isSynced()) return;
    const pod = engine.fleet.pods.get(id);
    // Such as a repair, which is a process of the agent and never has an object.
    if (pod?.runtime === 'process') return;
    const objects = this.#context.pods.where(podIdOf, id);
    this.#unproven.delete(id);
    if (objects.some((object) => this.#graceToSend(pod, object) !== undefined || mustLeaveGroup(pod, object)))
      this.#deletions.add(id);
    this.loneGroups.look(id);
    if (!pod || pod.state === 'ended') {
      this.#gone.delete(id);
      this.#follower.forget(id);
      this.creates.forget(id);
      if (!pod) this.#reportUnknown(id, objects);
      return;
    }
    const asRank = needsPlaceholder(pod) ? objects.filter((each) => !isPlaceholder(each)) : [];
    this.#reportUnknown(id, asRank);
    if (awaitsCheck(pod)) this.#obstacles.add(id);

    const counts = (object: V1Pod | undefined): boolean => object !== undefined && !isPromoted(pod, object);
    const listed = objects.find(counts);
    const object = listed ?? [this.#gone.get(id)].find(counts);
    if (!object) {
      if (objects.every(hasTerminated)) this.#lookForMissing(pod);
      return;
    }
    const followed = this.#follower.follow(pod, object, !listed);
    if (!followed) return;
    const { state, interference } = reportOf(object, !listed);
    if (mayGather && pod.state === 'pending' && state === 'starting' && !interference) return this.#gather(id);
    this.#report(`pod ${id}`, podSeen(id, object, !listed, followed.logTail));
    if (!listed && state !== 'ended') this.#awaitProof(id);
  }

  lookAtUnseen(pods: readonly PodRecord[]): void {
    for (const pod of pods) if (!this.isSeen(pod)) this.look(pod.id);
  }

  readonly creationFailed = (id: string, error: unknown): void => {
    const { engine } = this.#context;
    this.admissions.creationFailed(id, error);
    engine.report(`kubernetes trouble ${id}`, () => {
      const pod = engine.fleet.pods.get(id);
      return podTroubled(id, pod && this.isSeen(pod) ? pod.trouble : `cannot be created: ${messageOf(error)}`);
    });
  };

  /** Has the host's agent asked about other people's pods that are no longer listed, until each has ended. */
  lookAtOtherPods(host: string): void {
    if (this.#unlistedOn(host).length === 0) return;
    this.#unprovenHosts.add(host);
    this.#askSoon();
  }

  /** Whether the object that the pod should have now exists, or once did. */
  isSeen(pod: PodRecord): boolean {
    const wanted = needsPlaceholder(pod);
    const objects = [...this.#context.pods.where(podIdOf, pod.id), this.#gone.get(pod.id)];
    return pod.kubernetes?.placeholder === wanted || objects.some((each) => each && isPlaceholder(each) === wanted);
  }

  /** Whether nothing of the pod can be on its host. If that is in doubt, it finds out. */
  async isAbsent(pod: PodRecord): Promise<boolean> {
    const { engine, pods } = this.#context;
    const isFound = (): boolean =>
      this.isSeen(engine.fleet.pods.get(pod.id) ?? pod) || !pods.where(podIdOf, pod.id).every(hasTerminated);
    if (!isFound() && this.creates.isInDoubt(pod)) await this.creates.resolve(pod, isFound);
    return !isFound() && !this.creates.isInDoubt(pod);
  }

  #reportUnknown(id: string, objects: readonly V1Pod[]): void {
    const unknown = objects.find((each) => reportOf(each, false).state !== 'ended');
    const host = unknown && hostOfNode(this.#context.engine.fleet, nodeNameOf(unknown));
    if (host) this.#report(`unknown ${id}`, unknownPodSeen(id, host.id, unknown));
  }

  #gather(id: string): void {
    if (this.#arrivals.size === 0) {
      this.#context.clock.after(GATHER_ARRIVALS_MS, () => {
        for (const each of this.#arrivals) this.look(each, false);
        this.#arrivals.clear();
      });
    }
    this.#arrivals.add(id);
  }

  #lookForMissing(pod: PodRecord): void {
    const { engine } = this.#context;
    if (this.#isImpostor(pod)) this.#report(`pod ${pod.id}`, podEnded(pod.id));
    else if (this.isSeen(pod)) {
      this.#report(`pod ${pod.id}`, podDisappeared(pod.id));
      this.#awaitProof(pod.id);
    } else if (pod.stop) this.#deletions.add(pod.id);
    else if (!mayHaveRun(pod)) this.#creator.add(pod);
    else if (isUnknownToHost(engine.fleet, pod))
      engine.report(`kubernetes pod ${pod.id}`, podVanished(pod.id), () => this.look(pod.id));
  }

  /** An agent has only a pod's own word for whose it is, and the API server lists this one as someone else's. */
  #isImpostor({ id, kind, host, kubernetes }: PodRecord): boolean {
    const { engine, pods } = this.#context;
    const node = kind === 'unknown' && engine.fleet.hosts.get(host)?.facts.kubernetesNode;
    const object = node && pods.where(boundNodeOf, node).find(({ metadata }) => metadata?.uid === kubernetes?.uid);
    return !!object && podIdOf(object) !== id;
  }

  /** The grace period with which the object must be deleted now; undefined when it need not be. */
  #graceToSend(pod: PodRecord | undefined, object: V1Pod): number | undefined {
    const sent = isTerminating(object) ? (object.metadata?.deletionGracePeriodSeconds ?? 0) : Infinity;
    const wanted = this.#graceWanted(pod, object);
    return wanted !== undefined && wanted < sent ? wanted : undefined;
  }

  #graceWanted(pod: PodRecord | undefined, object: V1Pod): number | undefined {
    if (hasTerminated(object)) {
      const isOnOurHost = hostOfNode(this.#context.engine.fleet, nodeNameOf(object)) !== undefined;
      // It stays for its log, unless Volcano would count it as a member of the next attempt's gang.
      const miscounts = pod?.stop && object.status?.phase === 'Succeeded';
      return (pod ? miscounts || isPlaceholder(object) : isOnOurHost) ? KILL_GRACE_SECONDS : undefined;
    }
    if (!pod) return undefined;
    if (pod.state === 'ended' || isPromoted(pod, object) || isLeftover(object)) return KILL_GRACE_SECONDS;
    if (!pod.stop) return undefined;
    return Math.max(pod.stop.killedAt === null ? Math.ceil(pod.stop.graceMs / 1000) : 0, KILL_GRACE_SECONDS);
  }

  async #delete(id: string): Promise<void> {
    const { engine, pods } = this.#context;
    const pod = engine.fleet.pods.get(id);
    const objects = this.#context.pods.where(podIdOf, id);
    for (const object of objects) {
      const gracePeriodSeconds = this.#graceToSend(pod, object);
      if (gracePeriodSeconds === undefined) {
        const annotations = { [GROUP_ANNOTATION]: NO_GROUP };
        const patch = { metadata: { uid: object.metadata?.uid, annotations } };
        if (mustLeaveGroup(pod, object)) await pods.send('PATCH', { ...object.metadata }, patch, 404, 409);
        continue;
      }
      const body = { gracePeriodSeconds, preconditions: { uid: object.metadata?.uid } };
      await pods.send('DELETE', { ...object.metadata }, body, 404, 409);
    }
    if (pod?.stop && pod.state !== 'ended' && (await this.isAbsent(pod))) this.#report(`pod ${id}`, podEnded(id));
  }

  /** The object has gone without the kubelet's report, as after a forced deletion. Only the host can say more. */
  #awaitProof(id: string): void {
    this.#unproven.add(id);
    this.#askSoon();
  }

  #askSoon(): void {
    if (!this.#isAsking) this.#context.clock.after(0, () => this.#askAgents());
    this.#isAsking = true;
  }

  #unlistedOn(host: string): OtherPod[] {
    return this.#context.engine.fleet.hosts.get(host)?.otherPods?.filter(({ listed }) => !listed) ?? [];
  }

  #askAgents(): void {
    const { engine, clock, agents } = this.#context;
    for (const id of this.#unproven) {
      const pod = engine.fleet.pods.get(id);
      // Were the answer to overtake the news of the deletion, the end would pass for a crash.
      if (!pod?.kubernetes || pod.kubernetes.deletedAt === null) continue;
      agents.findKubernetesPod(pod, this.#gone.get(id)?.metadata?.uid ?? pod.kubernetes.uid);
    }
    for (const host of this.#unprovenHosts) {
      const unlisted = this.#unlistedOn(host);
      for (const { id, uid } of unlisted) agents.findKubernetesPod({ id, host }, uid);
      if (unlisted.length === 0) this.#unprovenHosts.delete(host);
    }
    this.#isAsking = this.#unproven.size + this.#unprovenHosts.size > 0;
    if (this.#isAsking) clock.after(ASK_AGENT_AGAIN_MS, () => this.#askAgents());
  }

  #report(key: string, fact: Fact): void {
    this.#context.engine.report(`kubernetes ${key}`, fact);
  }
}
