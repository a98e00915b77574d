import type { V1ConfigMap, V1Pod } from '@kubernetes/client-node';
import {
  awaitsRemoval,
  type ForeignJobRecord,
  type ForeignPod,
  foreignPodsOf,
  historyOf,
  isForeign,
  isOpen,
  openIncident,
} from '@muster/fleet';
import { messageOf } from '@muster/model';
import * as z from 'zod';
import type { Context } from '../context.ts';
import { hasStatus, ignoring } from '../errors.ts';
import { reportTrouble } from '../facts.ts';
import type { NodeTainter } from '../node-tainter.ts';
import { CONFIG_MAPS, isTerminating, pathOf, sha256 } from '../objects.ts';
import { WorkQueue } from '../work-queue.ts';
import { jsonText, whyUnreadable } from './json-text.ts';
import {
  deleteOptionsOf,
  disown,
  excuse,
  leaderNameOf,
  type Rules,
  staysWhenEnded,
  withdrawExcuse,
} from './manners.ts';
import { policyAnnotation } from './vcjobs.ts';

const JOBS_AT_ONCE = 8;
const PODS_AT_ONCE = 200;
/** The answers of a role or an admission rule, after which a write is known not to have been made. */
const REFUSALS = [400, 403, 422];
const POD_STATUS = 'huawei.com/pod-status';
const RESET_KEY = 'reset.json';

const resetSchema = jsonText(z.record(z.string(), z.unknown()));
/** In the order that the check code depends on. */
const BLANK_RESET = {
  RankList: null,
  UpdateTime: 0,
  RetryTime: 0,
  FaultFlushing: false,
  GracefulExit: 0,
  RestartFaultProcess: false,
};

/** Deletes or annotates the foreign pods that the rescheduler has stopped. Call the result when a job has changed. */
export function podRemover(
  context: Context,
  tainter: NodeTainter,
  rulesOf: (pod: V1Pod) => Rules,
): (jobId: string) => void {
  const { api, engine, log, pods } = context;
  const queue = new WorkQueue(context, JOBS_AT_ONCE, converge);
  /** By job: what its `GracefulExit` was last set to. */
  const exitFlags = new Map<string, number>();
  return (jobId) => (engine.fleet.jobs.get(jobId) ? queue.add(jobId) : void exitFlags.delete(jobId));

  async function converge(id: string): Promise<void> {
    const { fleet } = engine;
    const job = fleet.jobs.get(id);
    if (!isForeign(job) || !job.foreign.seen) return;
    const failures: unknown[] = [];
    // The program is asked for its checkpoint before it is sent SIGTERM, but only a lost race delays the deletions.
    await flagGracefulExit(job).catch((error: unknown) => {
      if (hasStatus(error, 409)) throw error;
      failures.push(error);
    });
    const forEach = async (some: ForeignPod[], act: (pod: ForeignPod) => Promise<void>): Promise<boolean> => {
      const before = failures.length;
      const tryActing = (pod: ForeignPod): Promise<void> =>
        act(pod).catch((error: unknown) => {
          if (awaitsRemoval(pod)) reportTrouble(context, pod.id, `cannot be removed: ${messageOf(error)}`);
          failures.push(error);
        });
      for (let at = 0; at < some.length; at += PODS_AT_ONCE)
        await Promise.all(some.slice(at, at + PODS_AT_ONCE).map(tryActing));
      return failures.length === before;
    };
    // All before the first deletion, which may crash the others.
    const all = foreignPodsOf(fleet, job);
    const deletes = !job.foreign.annotates && job.foreign.unprotected === null;
    if (await forEach(all, (pod) => exempt(pod, deletes && awaitsRemoval(pod)))) {
      const stopped = all.filter(awaitsRemoval);
      const nodes = new Set(stopped.flatMap(({ node, kubernetes }) => (kubernetes?.deletedAt === null ? node : [])));
      // Or their replacements could go where they were.
      await Promise.all([...nodes].map((node) => tainter.tainted(node)));
      const names = new Set(stopped.map(({ name }) => name));
      await forEach(stopped, (pod) => remove(pod, names));
    }
    if (failures.length === 0) return;
    // A refusal may last, and until then the gang runs on as its owner's.
    if (failures.every((error) => hasStatus(error, ...REFUSALS)) && !hasBegun(job, all))
      await forEach(all, (pod) => exempt(pod, false));
    throw failures[0];
  }

  function objectOf(pod: ForeignPod): V1Pod | undefined {
    const object = pods.get(pod);
    return object?.metadata?.uid === pod.kubernetes?.uid ? object : undefined;
  }

  /** Whether any pod of this recovery is going or gone. */
  function hasBegun({ id }: ForeignJobRecord, all: readonly ForeignPod[]): boolean {
    const openedAt = openIncident(engine.fleet, id)?.openedAt ?? Infinity;
    const ordered = all.filter(({ stop, left }) => stop && !left && stop.since >= openedAt);
    return ordered.map(objectOf).some((object) => !object || isTerminating(object));
  }

  /** Keeps its owner's policies off a pod that Muster deletes, and gives them back to any other. */
  async function exempt(pod: ForeignPod, isDeleted: boolean): Promise<void> {
    const object = objectOf(pod);
    if (!object) return;
    const uid = pod.kubernetes?.uid;
    if (!isDeleted) await withdrawExcuse(context, object);
    // A program's own crash is its Job's to count.
    if (isDeleted && !(pod.exit && pod.removal === 'pod-failed')) await excuse(context, object, rulesOf(object));
    // If someone else has deleted it, that is what the policies are for.
    const annotations = !isTerminating(object) && policyAnnotation(object, { exempt: isDeleted });
    if (annotations) await pods.send('PATCH', pod, { metadata: { uid, annotations } }, 404, 409);
  }

  async function remove({ id, owner }: ForeignPod, stopped: ReadonlySet<string>): Promise<void> {
    // The order may have lapsed while earlier batches were sent.
    const [pod, job] = [engine.fleet.pods.get(id), engine.fleet.jobs.get(owner.uid)];
    if (pod?.kind !== 'foreign' || !pod.stop || job?.foreign?.unprotected !== null) return;
    const object = objectOf(pod);
    if (!object) return;
    const uid = pod.kubernetes?.uid;
    if (job.foreign.annotates) {
      const status = `Unhealthy-${pod.removal}`;
      if (isTerminating(object) || object.metadata?.annotations?.[POD_STATUS] === status) return;
      await pods.send('PATCH', pod, { metadata: { uid, annotations: { [POD_STATUS]: status } } }, 404, 409);
    } else {
      if (staysWhenEnded(object) || (!isTerminating(object) && stopped.has(leaderNameOf(object) ?? ''))) return;
      await deletePod(object, pod.stop.killedAt !== null);
    }
    if (pod.trouble) reportTrouble(context, id, undefined);
  }

  async function deletePod(object: V1Pod, force: boolean): Promise<void> {
    const { metadata = {} } = object;
    const options = {
      preconditions: { uid: metadata.uid },
      ...deleteOptionsOf(object),
      ...(force && { gracePeriodSeconds: 0 }),
    };
    const isDue = !isTerminating(object) || (force && metadata.deletionGracePeriodSeconds !== 0);
    const going = isDue ? await pods.send('DELETE', metadata, options, 404, 409) : object;
    if (going && (!force || going.metadata?.finalizers?.length)) await disown(context, going, rulesOf(going));
  }

  /** It is 1 from a `graceExit` until the new pods have nodes. The ConfigMap is never created. */
  async function flagGracefulExit({ id, namespace, foreign }: ForeignJobRecord): Promise<void> {
    const incidents = historyOf(engine.fleet, id).filter(({ faults }) => faults[0]?.reason === 'SubHealthFault');
    // The flag would end the processes that are to recover in place.
    if (incidents.length === 0 || foreign.annotates || foreign.patient) return;
    const flag = Number(incidents.some((each) => each.mode === 'grace' && isOpen(each) && each.stage !== 'Starting'));
    if (exitFlags.get(id) === flag) return;
    const name = `reset-config-${foreign.owner.name}`;
    const path = pathOf(CONFIG_MAPS, { namespace, name });
    const map = await api.call<V1ConfigMap>('GET', path).catch(ignoring(404));
    const reset = resetSchema.safeParse(map?.data?.[RESET_KEY]);
    if (map && reset.error) log.warn({ namespace }, `${RESET_KEY} of ConfigMap ${name}: ${whyUnreadable(reset.error)}`);
    if (map && reset.data && (reset.data.GracefulExit ?? 0) !== flag) {
      const text = JSON.stringify({ ...BLANK_RESET, ...reset.data, GracefulExit: flag });
      const data = { ...map.data, [RESET_KEY]: text, checkCode: sha256(text) };
      await api.call('PUT', path, { body: { ...map, data } });
    }
    exitFlags.set(id, flag);
  }
}
