import type { V1Pod } from '@kubernetes/client-node';
import type { Plan, PodRecord, World } from '@muster/fleet';
import { type CancelTimer, messageOf } from '@muster/model';
import type { Context } from './context.ts';
import { ignoring } from './errors.ts';
import { isPromoted, planDisappearance, planEdit, planEnd, planSighting, planStray } from './facts.ts';
import { isTerminating, pathOf, PODS } from './kinds.ts';
import { podIdOf } from './marks.ts';
import { hostOfNode } from './node-facts.ts';
import type { PodCreator } from './pod-creator.ts';
import { needsPlaceholder, possibleNames } from './pod-manifest.ts';
import { hasTerminated, isLeftover, isPlaceholder, nodeNameOf, sightingOf, wasRejected } from './pod-status.ts';
import { WorkQueue } from './work-queue.ts';

const DELETIONS_AT_ONCE = 32;
const ASK_AGENT_AGAIN_MS = 500;
/** That a pod now exists decides nothing, so such news shares one commit and one pass over its job. */
const GATHER_ARRIVALS_MS = 250;
/** The least that still has the kubelet confirm the end. With 0 the object would go at once, whatever runs. */
const KILL_GRACE_SECONDS = 1;

/** Has a host's agent report the pod as ended if no process of that Kubernetes pod is left. */
export type AskAgent = (pod: PodRecord, kubernetesUid: string) => void;

/** Compares each pod with its Kubernetes pod: reports what it sees, deletes, and says what is to be created. */
export class PodTracker {
  readonly #context: Context;
  readonly #creator: PodCreator;
  readonly #askAgent: AskAgent;
  readonly #objectsOf: (podId: string) => V1Pod[];
  readonly #deletions: WorkQueue;
  /** The last state of objects that have gone, until their pods have ended. */
  readonly #gone = new Map<string, V1Pod>();
  readonly #unproven = new Set<string>();
  readonly #arrivals = new Set<string>();
  #cancelAsking: CancelTimer | undefined;
  #cancelGathering: CancelTimer | undefined;

  constructor(context: Context, creator: PodCreator, askAgent: AskAgent) {
    this.#context = context;
    this.#creator = creator;
    this.#askAgent = askAgent;
    this.#objectsOf = context.pods.index(podIdOf);
    this.#deletions = new WorkQueue({
      ...context,
      concurrency: DELETIONS_AT_ONCE,
      work: (id) => this.#delete(id),
      onError: (id, error) =>
        this.#report(`trouble ${id}`, (world) =>
          planEdit(world, id, (pod) => ({ ...pod, trouble: `cannot be deleted: ${messageOf(error)}` })),
        ),
    });
  }

  objectChanged(object: V1Pod, gone: boolean): void {
    const id = podIdOf(object);
    if (id === undefined) return;
    const pod = this.#context.engine.fleet.pods.get(id);
    if (pod && pod.state !== 'ended') {
      if (gone && !isPromoted(pod, object)) this.#gone.set(id, object);
      if (wasRejected(object)) this.#creator.slowDown(pod.host);
    }
    this.look(id);
  }

  look(id: string, mayGather = true): void {
    const { engine, isSynced, volcanoPicksChips } = this.#context;
    if (!isSynced()) return;
    const pod = engine.fleet.pods.get(id);
    const objects = this.#objectsOf(id);
    this.#unproven.delete(id);
    if (objects.some((object) => this.#graceToSend(pod, object) !== undefined)) this.#deletions.add(id);
    if (!pod || pod.state === 'ended') {
      this.#gone.delete(id);
      if (!pod) this.#adopt(id, objects);
      return;
    }

    const counts = (object: V1Pod | undefined): boolean => object !== undefined && !isPromoted(pod, object);
    const listed = objects.find(counts);
    const object = listed ?? [this.#gone.get(id)].find(counts);
    if (!object) {
      // The placeholder of a pod that has been given a rank never opened its chips, so its going is enough.
      if (objects.every(hasTerminated)) this.#lookForMissing(pod);
      return;
    }
    const { state, interference } = sightingOf(object, !listed);
    if (mayGather && pod.state === 'pending' && state === 'starting' && !interference) return this.#gather(id);
    this.#report(`sighting ${id}`, (world) => planSighting(world, id, object, !listed, volcanoPicksChips));
    if (!listed && state !== 'ended') this.#awaitProof(id);
  }

  /** Whether the object that the pod should have now exists, or once did. */
  isSeen(pod: PodRecord): boolean {
    const wanted = needsPlaceholder(pod);
    const objects = [...this.#objectsOf(pod.id), this.#gone.get(pod.id)];
    return pod.kubernetes?.placeholder === wanted || objects.some((each) => each && isPlaceholder(each) === wanted);
  }

  stop(): void {
    this.#deletions.clear();
    this.#cancelAsking?.();
    this.#cancelGathering?.();
  }

  #gather(id: string): void {
    this.#arrivals.add(id);
    this.#cancelGathering ??= this.#context.clock.after(GATHER_ARRIVALS_MS, () => {
      this.#cancelGathering = undefined;
      for (const each of this.#arrivals) this.look(each, false);
      this.#arrivals.clear();
    });
  }

  #lookForMissing(pod: PodRecord): void {
    if (this.isSeen(pod)) {
      this.#report(`sighting ${pod.id}`, (world) => planDisappearance(world, pod.id));
      this.#awaitProof(pod.id);
    } else if (pod.stop) this.#deletions.add(pod.id);
    // A restore leaves a pod so when it may have run and gone since the backup. It must not start twice.
    else if (pod.state === 'starting' && !pod.kubernetes) {
      this.#report(`sighting ${pod.id}`, (world) => planEnd(world, pod.id, 'vanished'));
    } else this.#creator.add(pod);
  }

  #adopt(id: string, objects: V1Pod[]): void {
    const object = objects.find((each) => !hasTerminated(each));
    const host = object && hostOfNode(this.#context.engine.fleet, nodeNameOf(object));
    if (host) this.#report(`stray ${id}`, (world) => planStray(world, id, host.id, object));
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
    const { api, engine, pods } = this.#context;
    const pod = engine.fleet.pods.get(id);
    const objects = this.#objectsOf(id);
    for (const object of objects) {
      const gracePeriodSeconds = this.#graceToSend(pod, object);
      if (gracePeriodSeconds === undefined) continue;
      const body = { gracePeriodSeconds, preconditions: { uid: object.metadata?.uid } };
      const path = pathOf(PODS, { ...object.metadata });
      const deleted = await api.call<V1Pod>('DELETE', path, { body }).catch(ignoring(404, 409));
      if (deleted) pods.remember(deleted);
    }
    if (pod?.stop && pod.state !== 'ended' && objects.every(hasTerminated)) await this.#confirmAbsent(pod);
  }

  /** It was stopped before any object was seen, but a create whose answer was lost may have landed. */
  async #confirmAbsent(pod: PodRecord): Promise<void> {
    if (this.isSeen(pod)) return;
    await this.#creator.settled(pod.id);
    for (const name of possibleNames(pod)) {
      const found = await this.#context.pods.fetch({ namespace: pod.namespace, name });
      if (found && podIdOf(found) === pod.id && !(isPromoted(pod, found) && hasTerminated(found))) return;
    }
    if (this.isSeen(pod)) return;
    this.#report(`sighting ${pod.id}`, (world) => planEnd(world, pod.id, 'exited'));
  }

  /** The object has gone without the kubelet's word, as after a forced deletion. Only the host can say more. */
  #awaitProof(id: string): void {
    this.#unproven.add(id);
    this.#cancelAsking ??= this.#context.clock.after(0, () => this.#askAgents());
  }

  #askAgents(): void {
    const { engine, clock } = this.#context;
    for (const id of this.#unproven) {
      const pod = engine.fleet.pods.get(id);
      // Were the answer to overtake the news of the deletion, the end would pass for a crash.
      if (!pod?.kubernetes || pod.kubernetes.deletedAt === null) continue;
      this.#askAgent(pod, this.#gone.get(id)?.metadata?.uid ?? pod.kubernetes.uid);
    }
    this.#cancelAsking = this.#unproven.size > 0 ? clock.after(ASK_AGENT_AGAIN_MS, () => this.#askAgents()) : undefined;
  }

  #report(key: string, plan: (world: World) => Plan): void {
    this.#context.engine.report(`kubernetes ${key}`, { plan });
  }
}
