import type { V1Pod, V1Secret } from '@kubernetes/client-node';
import { podUndelivered } from '@muster/agents';
import { type FleetView, type PodRecord, templateOf } from '@muster/fleet';
import { messageOf, type PodBrief } from '@muster/model';
import type { Context } from './context.ts';
import { ignoring } from './errors.ts';
import type { LargeFiles } from './large-files.ts';
import { isTerminating, keyOf, type Kind, pathOf, POD_ID, podIdOf } from './objects.ts';
import { progressFileOf, secretNameOf, UPLOAD_CONTAINER, uploadOf } from './pod-inputs.ts';
import { isPlaceholder, mainStatusOf, refersToSecret, reportOf, runningIdOf } from './pod-status.ts';
import { WorkQueue } from './work-queue.ts';

const SECRETS: Kind<V1Secret> = { root: '/api/v1', plural: 'secrets' };
const SECRETS_AT_ONCE = 32;
/** A pod's end is held back for its last lines, which its agent gives within milliseconds unless it is away. */
const TAIL_WITHIN_MS = 2000;

/** What is known of one object of a pod. */
interface Followed {
  readonly uid: string | undefined;
  hasSecret?: boolean;
  /** Null while it is awaited. */
  last?: { logTail: string | undefined } | null;
}

/** Has each pod's agent follow it, makes the Secret for its `secretEnv`, and gets its last lines. */
export class PodFollower {
  readonly #context: Context;
  readonly #largeFiles: LargeFiles;
  readonly #lookAgain: (id: string) => void;
  readonly #followed = new Map<string, Followed>();
  readonly #secrets: WorkQueue;

  constructor(context: Context, largeFiles: LargeFiles, lookAgain: (id: string) => void) {
    this.#largeFiles = largeFiles;
    this.#context = context;
    this.#lookAgain = lookAgain;
    const onError = (id: string, error: unknown): void =>
      this.#reportUndelivered(id, `cannot get its secrets: ${messageOf(error)}`);
    this.#secrets = new WorkQueue(context, SECRETS_AT_ONCE, (id) => this.#createSecret(id), onError);
  }

  /** Returns what to report with the object; null if that must wait for the pod's last lines. */
  follow(pod: PodRecord, object: V1Pod, gone: boolean): { logTail?: string | undefined } | null {
    const { engine, briefs, mayAct } = this.#context;
    if (!briefs || !isObjectOf(pod, object) || !mayAct()) return {};
    const followed = this.#followedOf(pod.id, object);
    const brief = briefOf(engine.fleet, pod, object, gone);
    const files = brief.ended ? [] : this.#largeFiles.awaitedBy(pod.owner.uid, object);
    briefs.tell(pod.host, files.length > 0 ? { ...brief, files } : brief);
    if (!gone && !followed.hasSecret && awaitsSecret(object)) this.#secrets.add(pod.id);
    if (!brief.ended || isPlaceholder(object)) return {};
    if (followed.last !== undefined) return followed.last;

    // The kubelet gives the last lines of a crash itself, unless they have to be masked.
    const { exit, interference } = reportOf(object, gone);
    const isWanted = interference === undefined ? brief.masked && exit?.code !== 0 : briefs.reaches(pod.host);
    if (!isWanted) return {};
    followed.last = null;
    const overdue = new AbortController();
    const settle = (logTail?: string): void => {
      if (followed.last) return;
      cancel();
      overdue.abort();
      followed.last = { logTail };
      this.#lookAgain(pod.id);
    };
    const cancel = this.#context.clock.after(TAIL_WITHIN_MS, settle);
    briefs.logTailOf(pod.host, brief, overdue.signal).then(settle, () => settle());
    return null;
  }

  forget(id: string): void {
    this.#followed.delete(id);
  }

  #followedOf(id: string, { metadata }: V1Pod): Followed {
    const known = this.#followed.get(id);
    const followed = known && known.uid === metadata?.uid ? known : { uid: metadata?.uid };
    this.#followed.set(id, followed);
    return followed;
  }

  /** The kubelet starts no container without it, and Kubernetes deletes it with the pod. So Muster only ever creates one. */
  async #createSecret(id: string): Promise<void> {
    const { engine, api, pods, briefs } = this.#context;
    const pod = engine.fleet.pods.get(id);
    const object = pod && pods.get(pod);
    if (!briefs || !pod || pod.state === 'ended' || !object || !isObjectOf(pod, object)) return;
    const followed = this.#followedOf(id, object);
    if (followed.hasSecret || !awaitsSecret(object)) return;
    const body: V1Secret = {
      metadata: {
        name: secretNameOf(object),
        labels: { [POD_ID]: id },
        ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name: pod.name, uid: followed.uid ?? '' }],
      },
      immutable: true,
      stringData: await briefs.shareSecrets(pod, briefOf(engine.fleet, pod, object, false)),
    };
    await api.call('POST', pathOf(SECRETS, { namespace: pod.namespace }), { body }).catch(ignoring(409));
    followed.hasSecret = true;
    this.#reportUndelivered(id, undefined);
  }

  #reportUndelivered(id: string, why: string | undefined): void {
    this.#context.engine.report(`kubernetes secrets ${id}`, podUndelivered(id, 'secrets', why));
  }
}

/** Anyone who may create pods can put Muster's marks on one in a namespace of their own. */
function isObjectOf(pod: PodRecord, object: V1Pod): boolean {
  const isNamed = isPlaceholder(object) || keyOf(object.metadata) === keyOf(pod);
  return isNamed && podIdOf(object) === pod.id && object.metadata?.namespace === pod.namespace;
}

function awaitsSecret(object: V1Pod): boolean {
  const hasStarted = mainStatusOf(object)?.containerID !== undefined;
  return secretNameOf(object) !== undefined && !hasStarted && !isTerminating(object);
}

function briefOf(fleet: FleetView, pod: PodRecord, object: V1Pod, gone: boolean): PodBrief {
  const template = templateOf(fleet, pod);
  const { uid = '', name = '' } = object.metadata ?? {};
  const { state, exit } = reportOf(object, gone);
  const common = {
    id: pod.id,
    uid,
    namespace: pod.namespace,
    name,
    ended: exit !== null,
    masked: secretNameOf(object) !== undefined,
    withholdsTail: refersToSecret(object.spec),
  };
  const [main] = object.spec?.containers ?? [];
  if (!main || isPlaceholder(object)) return { ...common, upload: template?.upload };
  const isWanted = !pod.stop && !gone && !isTerminating(object);
  const waiter = object.status?.initContainerStatuses?.find((each) => each.name === UPLOAD_CONTAINER);
  return {
    ...common,
    container: main.name,
    runningId: isWanted && state === 'running' ? runningIdOf(mainStatusOf(object)) : undefined,
    upload: uploadOf(object, template),
    waitingId: isWanted ? runningIdOf(waiter) : undefined,
    progress: template?.progress && { ...template.progress, file: progressFileOf(template, main) },
  };
}
