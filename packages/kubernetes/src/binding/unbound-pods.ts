import type { V1Pod } from '@kubernetes/client-node';
import { gangOf, isCurrent, type PodRecord, templateOf } from '@muster/fleet';
import { groupBy } from '@muster/model';
import type { Context } from '../context.ts';
import { isTerminating, podIdOf } from '../objects.ts';
import { groupKeyOf } from '../pod-groups.ts';
import { objectName } from '../pod-manifest.ts';
import { hasTerminated } from '../pod-status.ts';
import { schedulerOf, VOLCANO } from '../scheduler-choice.ts';
import {
  lapsesAt,
  type Lesson,
  nodeLost,
  podsIdle,
  podsRefused,
  exclusionsLapsed,
  exclusionsOf,
  podsTurnedAway,
  sparesYield,
} from './exclusion-facts.ts';
import { isCrowdedOut, isUneven, preemptionOf, type Verdict, verdictOf } from './verdict.ts';

const LOOK_EVERY_MS = 500;
/** A scheduler's view may lag Muster's, and it tries a pod again after a second. */
const REFUSED_FOR_MS = 1500;
/** How long a pod that no node would take yet may keep its gang half started, or other work waiting. */
const WAITING_FOR_MS = 5000;
/** A volume that belongs to its pod would be made anew with each try. */
const PREPARING_FOR_MS = 120_000;
const WEIGH_IDLE_EVERY_MS = 2000;

interface Unbound extends Verdict {
  readonly pod: PodRecord;
  readonly object: V1Pod;
  /** How long the verdict has been of this kind. */
  readonly forMs: number;
  /** How long nothing has happened to it, or to any rank of its gang. */
  readonly stillMs: number;
}

/** Follows Muster's pods until they are bound, and has those that will not be placed again. At rest it has no timer. */
export class UnboundPods {
  readonly #context: Context;
  /** By pod id. */
  readonly #verdicts = new Map<string, { kind: Verdict['kind']; since: number }>();
  /** By job id. A large gang takes long to be created, let through its gates and bound. */
  readonly #movedAt = new Map<string, number>();
  readonly #refusedOwners = new Set<string>();
  #isLookDue = false;
  #weighedAt = -Infinity;

  constructor(context: Context) {
    this.#context = context;
  }

  podChanged(object: V1Pod, gone: boolean): void {
    const { engine, clock } = this.#context;
    const pod = engine.fleet.pods.get(podIdOf(object) ?? '');
    if (!pod || pod.state === 'ended') return;
    const preemption = preemptionOf(object);
    if (preemption) engine.report(`kubernetes node lost ${pod.id}`, nodeLost(pod.owner.uid, pod.host, preemption));
    const [known, { kind }] = [this.#verdicts.get(pod.id), verdictOf(object)];
    if (gone || (object.spec?.nodeName && !known) || known?.kind === kind) return;
    this.#verdicts.set(pod.id, { kind, since: clock.now() });
    if (pod.kind === 'rank') this.#movedAt.set(pod.owner.uid, clock.now());
    this.#lookSoon();
  }

  /** For a job or a pool. What was refused says nothing of another template. */
  ownerChanged(id: string, isEdited: boolean): void {
    const { engine } = this.#context;
    if (!exclusionsOf(engine.fleet, id)) return;
    if (isEdited) engine.report(`kubernetes exclusions over ${id}`, exclusionsLapsed(id, true));
    this.#refusedOwners.add(id);
    this.#lookSoon();
  }

  #lookSoon(): void {
    if (this.#isLookDue) return;
    this.#isLookDue = true;
    this.#context.clock.after(LOOK_EVERY_MS, () => {
      this.#isLookDue = false;
      // Without a watch, what is known of a pod may be long out of date.
      if (this.#context.mayAct() && !this.#context.pods.problem) this.#look();
      if (this.#verdicts.size + this.#refusedOwners.size > 0) this.#lookSoon();
    });
  }

  #look(): void {
    const { engine, clock } = this.#context;
    for (const id of this.#refusedOwners) this.#lapse(id);
    const unbound = this.#unbound();
    const byOwner = groupBy(unbound, ({ pod }) => pod.owner.uid);
    for (const [ownerId, pods] of byOwner) this.#judge(ownerId, pods);
    for (const id of this.#movedAt.keys()) if (!byOwner.has(id)) this.#movedAt.delete(id);
    // Spares yield anyway.
    const idle = unbound.filter((each) => hasWaitedLong(each) && each.pod.kind !== 'spare');
    if (idle.length === 0 || clock.now() < this.#weighedAt + WEIGH_IDLE_EVERY_MS) return;
    this.#weighedAt = clock.now();
    engine.report('kubernetes idle pods', podsIdle(Object.fromEntries(idle.map(({ pod, words }) => [pod.id, words]))));
  }

  #unbound(): Unbound[] {
    const { engine, clock } = this.#context;
    return [...this.#verdicts].flatMap(([id, { since }]) => {
      const pod = engine.fleet.pods.get(id);
      const object = pod && isCurrent(pod) && pod.mustReplace === null && this.#objectOf(pod);
      if (object && !object.spec?.nodeName) {
        const movedAt = Math.max(since, this.#movedAt.get(pod.owner.uid) ?? since);
        return [{ pod, object, ...verdictOf(object), forMs: clock.now() - since, stillMs: clock.now() - movedAt }];
      }
      this.#verdicts.delete(id);
      return [];
    });
  }

  #objectOf(pod: PodRecord): V1Pod | undefined {
    const object = this.#context.pods.get({ namespace: pod.namespace, name: objectName(pod) });
    return object && podIdOf(object) === pod.id && !isTerminating(object) && !hasTerminated(object)
      ? object
      : undefined;
  }

  #judge(ownerId: string, unbound: Unbound[]): void {
    const { engine } = this.#context;
    const [key, idsOf] = [`kubernetes refusal ${ownerId}`, (some: Unbound[]) => some.map(({ pod }) => pod.id)];
    const stranded = unbound.filter((each) => this.#isStranded(each));
    if (stranded.length > 0) return engine.report(key, podsTurnedAway(idsOf(stranded), 'Volcano does not run'));

    const refused = unbound.filter(({ kind }) => kind === 'refused');
    if (refused.some(({ forMs }) => forMs >= REFUSED_FOR_MS))
      return engine.report(key, podsRefused(ownerId, idsOf(refused), this.#lessonOf(refused)));

    const waiting = unbound.filter((each) => hasWaitedLong(each) && each.pod.kind === 'rank');
    if (waiting.some(({ object }) => object.spec?.schedulingGates?.length))
      engine.report(`kubernetes spares yield ${ownerId}`, sparesYield(ownerId));
    const [first] = waiting;
    if (!first || !this.#isHalfStarted(first.pod)) return;
    const message = `${first.words}, while other ranks had started`;
    engine.report(key, podsRefused(ownerId, idsOf(waiting), { message, mostPerHost: 0, inDoubt: true }));
  }

  #isStranded({ pod, object }: Unbound): boolean {
    const template = object.spec?.schedulerName === VOLCANO && templateOf(this.#context.engine.fleet, pod);
    return Boolean(template && schedulerOf(this.#context, template).name !== VOLCANO);
  }

  /** Ranks that restart one by one do not need each other. */
  #isHalfStarted({ owner }: PodRecord): boolean {
    const { fleet } = this.#context.engine;
    const job = fleet.jobs.get(owner.uid);
    if (!job || job.spec.recovery.restart === 'pod') return false;
    return gangOf(fleet, job)
      .pods('current')
      .some((rank) => this.#objectOf(rank)?.spec?.nodeName);
  }

  #lessonOf(refused: Unbound[]): Lesson {
    const { fleet } = this.#context.engine;
    const message = refused[0]?.words ?? '';
    // Kueue adds its flavor's labels as it admits a pod.
    for (const { pod, object } of refused) {
      const [labels, own] = [
        fleet.hosts.get(pod.host)?.node?.labels,
        templateOf(fleet, pod)?.podTemplate?.spec?.nodeSelector,
      ];
      const nodeSelector = object.spec?.nodeSelector ?? {};
      const isNew = Object.entries(nodeSelector).some(
        ([name, value]) => labels?.[name] !== value && own?.[name] !== value,
      );
      if (isNew) return { message, nodeSelector };
    }
    const [first] = refused;
    if (first && isUneven(first) && exclusionsOf(fleet, first.pod.owner.uid)?.mostPerHost === undefined) {
      const pods = fleet.podsByOwner.get(first.pod.owner.uid).filter(isCurrent).length;
      const nodes = [...fleet.hosts.values()].filter((host) => host.node?.problem === null).length;
      return { message, mostPerHost: Math.ceil(pods / Math.max(nodes, 1)) };
    }
    const hosts = [...groupBy(refused, ({ pod }) => pod.host)].map(([host, pods]) => ({
      host,
      most: this.#acceptedOn(host, pods[0]?.pod.owner.uid),
      isCrowded: pods.some(isCrowdedOut),
    }));
    const mostPerHost = hosts.find(({ most, isCrowded }) => isCrowded && most > 0)?.most;
    return {
      message,
      hosts: hosts.map(({ host, most }) => ({ host, most })),
      ...(mostPerHost !== undefined && { mostPerHost }),
      inDoubt: hosts.some(({ most }) => most === 0) && refused.some(({ pod }) => pod.kind !== 'spare'),
    };
  }

  #acceptedOn(host: string, ownerId: string | undefined): number {
    return this.#context.engine.fleet.holdersByHost.get(host).filter((pod) => {
      const object = pod.owner.uid === ownerId && isCurrent(pod) && this.#objectOf(pod);
      return object && ['accepted', 'silent'].includes(verdictOf(object).kind);
    }).length;
  }

  #lapse(id: string): void {
    const { engine, clock } = this.#context;
    const { fleet } = engine;
    const exclusions = exclusionsOf(fleet, id);
    if (!exclusions) return void this.#refusedOwners.delete(id);
    if (exclusions.until !== null && clock.now() < exclusions.until) return;
    const [job, pool] = [fleet.jobs.get(id), fleet.pools.get(id)];
    const isWaiting = job
      ? job.phase === 'Pending' || job.phase === 'Recovering' || job.spareLaunch?.unplaced
      : pool?.unplaced;
    const isOver =
      !isWaiting && !fleet.podsByOwner.get(id).some(({ state }) => state === 'pending' || state === 'starting');
    if (isOver || clock.now() >= lapsesAt(exclusions))
      engine.report(`kubernetes exclusions ${id}`, exclusionsLapsed(id, isOver));
  }
}

function hasWaitedLong({ kind, stillMs, object }: Unbound): boolean {
  if (kind === 'preparing') return stillMs >= PREPARING_FOR_MS;
  // Volcano binds a gang only whole, and admission withdraws one that it leaves waiting.
  const isVolcanos = groupKeyOf(object) !== undefined && !object.spec?.schedulingGates?.length;
  return kind === 'waiting' && !isVolcanos && stillMs >= WAITING_FOR_MS;
}
