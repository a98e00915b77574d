import type { CoreV1Event, V1Pod } from '@kubernetes/client-node';
import { currentPods, isCurrent, jobOfRank, type PodRecord } from '@muster/fleet';
import { messageOf } from '@muster/model';
import { podsTurnedAway } from '../binding/exclusion-facts.ts';
import { verdictOf } from '../binding/verdict.ts';
import type { Context } from '../context.ts';
import { EVENTS, isTerminating, keyOf, pathOf, type PodGroup, podIdOf } from '../objects.ts';
import { groupKeyOf, isAdmitted } from '../pod-groups.ts';
import { isPlaceholder } from '../pod-status.ts';
import { WorkQueue } from '../work-queue.ts';
import { DEFAULT_QUEUE } from './applicants.ts';

const GROUPS_AT_ONCE = 8;
const LOOK_EVERY_MS = 500;
/** Some of Volcano's cycles, in which it has had all the pods. */
const PATIENCE_MS = 3500;
/** A cycle takes longer for a larger gang. */
const PATIENCE_PER_POD_MS = 10;
/** Every group that waits has such events, and they name no cause. */
const GENERAL_EVENT = 'tasks in gang unschedulable';
const GENERAL_WORDS = 'pod group is not ready';

/**
 * Finds the groups that Volcano has looked at and does not bind. Their pods hold chips that Muster could give to
 * others, and an admitted group holds a share that Volcano could, so neither may wait for the other.
 */
export class UnboundGroups {
  readonly #context: Context;
  readonly #refuse: (pod: PodRecord, message: string) => void;
  readonly #queue: WorkQueue;
  /** By group: the pods that wait, and since when nothing else has been in their way. */
  readonly #waits = new Map<string, { pods: string; since: number }>();

  constructor(context: Context, refuse: (pod: PodRecord, message: string) => void) {
    this.#context = context;
    this.#refuse = refuse;
    this.#queue = new WorkQueue(context, GROUPS_AT_ONCE, (key) => this.#review(key));
  }

  podChanged(object: V1Pod): void {
    const key = podIdOf(object) !== undefined && !object.spec?.nodeName && groupKeyOf(object);
    if (key) this.#queue.addAfter(LOOK_EVERY_MS, key);
  }

  async #review(key: string): Promise<void> {
    const { engine, pods, podGroups, clock } = this.#context;
    const recordOf = (object: V1Pod): PodRecord | undefined => engine.fleet.pods.get(podIdOf(object) ?? '');
    const unbound = pods.where(groupKeyOf, key).filter((object) => {
      const pod = recordOf(object);
      return pod && isCurrent(pod) && !object.spec?.nodeName && !isTerminating(object);
    });
    const [first] = unbound;
    const pod = first && recordOf(first);
    if (!pod) return void this.#waits.delete(key);
    this.#queue.addAfter(LOOK_EVERY_MS, key);

    const [namespace, name] = key.split('/');
    const group = podGroups.get({ namespace, name });
    const words = group && !this.#isExcused(pod, unbound) ? objectionOf(group, unbound) : undefined;
    const uids = unbound.map(({ metadata }) => metadata?.uid ?? '').sort();
    const wait = { pods: `${isAdmitted(group)} ${uids.join()}`, since: clock.now() };
    const known = this.#waits.get(key);
    if (!group || words === undefined) return void this.#waits.delete(key);
    if (known?.pods !== wait.pods) return void this.#waits.set(key, wait);
    if (clock.now() - known.since < PATIENCE_MS + PATIENCE_PER_POD_MS * unbound.length) return;

    const hint = words.includes(GENERAL_WORDS)
      ? '; it names no cause, as when a queue has used its share by weight'
      : '';
    const cause = isAdmitted(group) ? words + hint : ((await this.#eventOf(group)) ?? words);
    // The watch may lag.
    const fresh = await pods.fetch({ ...first.metadata });
    if (!fresh || fresh.spec?.nodeName) return;
    // Its replacements cannot be bound without the ranks that have no place, so all wait for one together.
    if (jobOfRank(engine.fleet, pod)?.queued) {
      const ids = unbound.flatMap((object) => podIdOf(object) ?? []);
      return engine.report(
        `kubernetes short gang ${key}`,
        podsTurnedAway(ids, 'other ranks of its gang have no place'),
      );
    }
    const { queue = DEFAULT_QUEUE } = group.spec;
    this.#refuse(pod, `Volcano leaves its PodGroup ${group.status?.phase ?? 'Pending'} in queue ${queue}: ${cause}`);
  }

  /** It waits for something other than Volcano: a gate, its other pods, or the end of those that it preempted. */
  #isExcused(pod: PodRecord, unbound: V1Pod[]): boolean {
    const { engine, pods, clock } = this.#context;
    const { fleet } = engine;
    if (unbound.some(({ spec }) => spec?.schedulingGates?.length)) return true;
    const job = jobOfRank(fleet, pod);
    if (!job) return false;
    const [anyStopping] = fleet.stoppingByOwner.keys();
    const isMade = ({ id }: PodRecord): boolean => pods.where(podIdOf, id).some((object) => !isPlaceholder(object));
    const awaitsPeers = currentPods(fleet, job).some((peer) => peer.state !== 'ended' && !isMade(peer));
    return awaitsPeers || (anyStopping !== undefined && clock.now() < (job.startsAt ?? 0));
  }

  /** Volcano says only in an event why it does not admit a group. */
  async #eventOf({ metadata }: PodGroup): Promise<string | undefined> {
    const { api, log } = this.#context;
    const query = { fieldSelector: `involvedObject.uid=${metadata?.uid}` };
    try {
      const { items } = await api.call<{ items: CoreV1Event[] }>(
        'GET',
        pathOf(EVENTS, { namespace: metadata?.namespace }),
        { query },
      );
      const own = items.filter(({ involvedObject }) => involvedObject.uid === metadata?.uid);
      return own.findLast(({ reason, message }) => reason === 'Unschedulable' && !message?.includes(GENERAL_EVENT))
        ?.message;
    } catch (error) {
      log.warn({ podGroup: keyOf(metadata) }, `cannot read why Volcano does not admit the group: ${messageOf(error)}`);
      return undefined;
    }
  }
}

/**
 * Undefined until Volcano has answered for every pod, and so has seen the gang whole. The group's own condition outlasts
 * its cause, so it would also condemn pods that wait for a Volcano that is busy or down.
 */
function objectionOf(group: PodGroup, unbound: V1Pod[]): string | undefined {
  const verdicts = unbound.map(verdictOf);
  // A group is Running as soon as its pods are being bound, which their volumes may draw out.
  if (group.status?.phase === 'Running' || verdicts.some(({ kind }) => kind === 'silent' || kind === 'preparing'))
    return undefined;
  return (verdicts.find(({ kind }) => kind !== 'accepted') ?? verdicts[0])?.words;
}
