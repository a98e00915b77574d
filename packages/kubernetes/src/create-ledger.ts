import { isDeepStrictEqual } from 'node:util';
import type { V1Pod } from '@kubernetes/client-node';
import { editPod, mayHaveRun } from '@muster/agents';
import { type Announcement, factType, type PodRecord } from '@muster/fleet';
import type { Context } from './context.ts';
import { ApiError, RequeueError } from './errors.ts';
import { needsPlaceholder, possibleNames } from './pod-manifest.ts';
import { isPlaceholder, reportOf } from './pod-status.ts';

const MAY_HAVE_RUN = 'it may have started and been deleted while neither the coordinator nor its agent was watching';

const createAnnounced = factType('kubernetes create', (world, id: string, announced: Announcement) =>
  editPod(world, id, (pod) => ({ ...pod, announced })),
);

/** Its host has had an object of it that the API server never showed. */
const objectTraced = factType('kubernetes trace', (world, id: string, uid: string, placeholder: boolean) =>
  editPod(world, id, (pod) => {
    if (pod.kubernetes?.placeholder === placeholder || needsPlaceholder(pod) !== placeholder) return pod;
    // Muster deletes only what it has seen, which before this start it may have done without storing it.
    const wasOusted = pod.stop !== null && pod.stop.since >= world.contact.listeningSince;
    return { ...pod, kubernetes: { uid, placeholder, deletedAt: null }, ...(wasOusted && { ousted: true }) };
  }),
);

const traceLost = factType('kubernetes trace lost', (world, id: string) =>
  editPod(world, id, (pod) => (pod.stop ? pod : { ...pod, mustReplace: pod.mustReplace ?? MAY_HAVE_RUN })),
);

/**
 * Knows which creates may have taken effect unseen. Someone may have deleted such a pod since, even by force, and then
 * only its host can tell that it ran. So each create is stored before it is sent.
 */
export class CreateLedger {
  readonly #context: Context;
  /** The pods of which nothing that was sent can be on their host. */
  readonly #clear = new Set<string>();
  readonly #inFlight = new Map<string, Promise<unknown>>();

  constructor(context: Context) {
    this.#context = context;
  }

  isInDoubt(pod: PodRecord): boolean {
    return (pod.announced !== undefined || pod.kubernetes !== undefined || mayHaveRun(pod)) && !this.#clear.has(pod.id);
  }

  /** For a pod that is not in doubt: whether its create is stored. If not it soon is, and that commit brings it back. */
  announce(pod: PodRecord): boolean {
    const { engine, agents } = this.#context;
    const announced = { placeholder: needsPlaceholder(pod), watchId: agents.watchIdOf(pod.host) ?? null };
    if (isDeepStrictEqual(pod.announced, announced)) return true;
    this.#clear.add(pod.id);
    engine.report(`kubernetes create ${pod.id}`, createAnnounced(pod.id, announced));
    return false;
  }

  async send(id: string, create: () => Promise<V1Pod>): Promise<V1Pod> {
    this.#clear.delete(id);
    const creating = create().catch((error: unknown) => {
      if (isRefusal(error)) this.#clear.add(id);
      throw error;
    });
    this.#inFlight.set(id, creating);
    return creating.finally(() => this.#inFlight.delete(id));
  }

  /** Resolves once no create of this pod is under way. */
  async answered(id: string): Promise<void> {
    await this.#inFlight.get(id)?.catch(() => {});
  }

  objectChanged(pod: PodRecord, object: V1Pod, gone: boolean): void {
    const wasLastSent = isPlaceholder(object) && pod.announced?.placeholder !== false;
    if (wasLastSent && reportOf(object, gone).state === 'ended') this.#clear.add(pod.id);
  }

  forget(id: string): void {
    this.#clear.delete(id);
  }

  /**
   * Asks the API server and then the host, and ends the doubt if neither has anything of the pod. What they do have
   * reaches the cache or the store. A second create would not tell as much: the first pod may have run and gone.
   */
  async resolve(pod: PodRecord, isFound: () => boolean): Promise<void> {
    const { engine, pods, agents } = this.#context;
    const { id, namespace, announced } = pod;
    await this.answered(id);
    for (const name of possibleNames(pod)) await pods.fetch({ namespace, name });
    if (isFound() || !this.isInDoubt(pod)) return;

    const trace = await agents.traceKubernetesPod(pod);
    const placeholder = needsPlaceholder(pod);
    const own = trace?.objects.findLast((object) => object.placeholder === placeholder);
    if (own) return engine.report(`kubernetes trace ${id}`, objectTraced(id, own.uid, placeholder));
    if (trace?.objects.some(({ mayRun }) => mayRun)) throw new RequeueError('its placeholder has yet to end');
    const wasUnwatched = trace && announced?.placeholder === placeholder && announced.watchId !== trace.watchId;
    if (wasUnwatched && !pod.stop) return engine.report(`kubernetes trace ${id}`, traceLost(id));
    this.#clear.add(id);
  }
}

/** A conflict is not one: it says that an earlier create landed. */
function isRefusal(error: unknown): boolean {
  return error instanceof ApiError && error.status >= 400 && error.status < 500 && ![408, 409].includes(error.status);
}
