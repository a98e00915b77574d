import type { V1Pod } from '@kubernetes/client-node';
import { type Clock, type Logger, messageOf } from '@muster/model';
import type { ApiClient } from '../api.ts';
import type { Cache } from '../cache.ts';
import { type KubeObject, labelOf, ownerUidOf, pathOf, POD_GROUPS, type PodGroup, podIdOf } from '../objects.ts';
import { hasTerminated } from '../pod-status.ts';
import { verdictOf } from './verdict.ts';

/** Volcano answers within a second, and restarts within a few. */
const SILENT_FOR_MS = 20_000;
/** Then it is asked again, in case it has come back without a sign. */
const ABSENT_FOR_MS = 600_000;

interface View {
  readonly api: ApiClient;
  readonly clock: Clock;
  readonly log: Logger;
  readonly pods: Cache<V1Pod>;
  readonly podGroups: Cache<PodGroup>;
  readonly mayAct: () => boolean;
}

function schedulerPodKey(pod: V1Pod): string | undefined {
  return labelOf(pod, 'app') === 'volcano-scheduler' && !hasTerminated(pod) ? 'volcano' : undefined;
}

function unansweredPodKey(pod: V1Pod): string | undefined {
  const isOurs = pod.spec?.schedulerName === 'volcano' && podIdOf(pod) !== undefined;
  return isOurs && verdictOf(pod).kind === 'silent' && !pod.metadata?.deletionTimestamp ? 'volcano' : undefined;
}

/**
 * Whether Volcano runs, which its CRDs do not show. It does if its scheduler has a pod, running or not. It does not if
 * it has no queue, as its scheduler makes one. Otherwise it does, unless it stays silent and has no webhook either.
 */
export class VolcanoPresence {
  readonly #context: View;
  readonly #queues: Cache<KubeObject>;
  readonly #onChange: () => void;
  #ran = false;
  #silentAt = -Infinity;
  #isListening = false;

  constructor(context: View, queues: Cache<KubeObject>, onChange: () => void) {
    this.#context = context;
    this.#queues = queues;
    this.#onChange = onChange;
  }

  get runs(): boolean {
    const { podGroups, pods, clock } = this.#context;
    if (!podGroups.served) return false;
    if (pods.where(schedulerPodKey, 'volcano').length > 0) return true;
    return !(this.#queues.synced && this.#queues.isEmpty) && clock.now() >= this.#silentAt + ABSENT_FOR_MS;
  }

  /** A queue or a group's status has been written, which only Volcano does. */
  heard(): void {
    this.#silentAt = -Infinity;
    this.look();
  }

  /** Call it when a pod, a group or a queue has changed. */
  look(): void {
    const { runs } = this;
    if (runs !== this.#ran) {
      this.#ran = runs;
      this.#onChange();
    }
    if (!runs || this.#isListening) return;
    this.#isListening = true;
    // Later, so that a burst of changes costs one look at what is unanswered.
    this.#context.clock.after(1000, () => this.#listen(this.#unanswered()));
  }

  #listen(asked: KubeObject[]): void {
    this.#isListening = asked.length > 0;
    if (!this.#isListening) return;
    this.#context.clock.after(SILENT_FOR_MS, () => {
      const uids = new Set(asked.map(({ metadata }) => metadata?.uid));
      const ignored = this.#unanswered().find(({ metadata }) => uids.has(metadata?.uid));
      void this.#doubt(ignored).then(() => {
        this.#isListening = false;
        this.look();
      });
    });
  }

  /** Volcano passes over whatever names a missing queue, which is no sign. */
  #unanswered(): KubeObject[] {
    const { pods, podGroups } = this.#context;
    const groups = [...podGroups.values()].filter((group) => ownerUidOf(group) && !group.status?.phase);
    return [...groups, ...pods.where(unansweredPodKey, 'volcano')].filter(({ metadata }) => {
      const name = metadata?.annotations?.['scheduling.volcano.sh/queue-name'];
      return name === undefined || this.#queues.get({ name }) !== undefined;
    });
  }

  async #doubt(ignored: KubeObject | undefined): Promise<void> {
    const { api, clock, log, pods, podGroups, mayAct } = this.#context;
    if (!ignored || !mayAct() || pods.problem || podGroups.problem) return;
    if (pods.where(schedulerPodKey, 'volcano').length > 0) return;
    // Its webhook refuses a group in a missing queue, and so does the API server while the webhook is down.
    const body = {
      apiVersion: 'scheduling.volcano.sh/v1beta1',
      kind: 'PodGroup',
      metadata: { generateName: 'muster-probe-' },
      spec: { minMember: 1, queue: 'muster-probe-of-no-queue' },
    };
    try {
      await api.call('POST', pathOf(POD_GROUPS, { namespace: ignored.metadata?.namespace }), {
        body,
        query: { dryRun: 'All' },
      });
    } catch (error) {
      return log.warn(
        { answer: messageOf(error) },
        "Volcano's scheduler does not answer, but Volcano seems to be installed",
      );
    }
    log.warn({}, "Volcano's scheduler does not answer and it has no webhook, so pods go to the default scheduler");
    this.#silentAt = clock.now();
  }
}
