import type { V1ConfigMap } from '@kubernetes/client-node';
import { FLEET, type RestartHistory, warn } from '@muster/fleet';
import type { Context } from '../context.ts';
import { hasStatus, ignoring } from '../errors.ts';
import { type Address, CONFIG_MAPS, keyOf, pathOf } from '../kinds.ts';
import { WorkQueue } from '../work-queue.ts';
import { whyUnreadable } from './json-text.ts';
import { faultNodesText, historiesIn, historyText, retriesText } from './published.ts';

const FAULTS: Address = { namespace: 'volcano-system', name: 'vcjob-fault-npu-cm' };
const HISTORY: Address = { namespace: 'mindx-dl', name: 'job-reschedule-reason' };
const HISTORY_KEY = 'recent-reschedule-records';
/** Deletions go first, and a burst of changes makes one write. */
const GATHER_MS = 200;
/** An API server that is starting forbids everything for a moment. */
const FIRST_PAUSE_MS = 1000;
/** A missing namespace or permission takes a person to mend. */
const LONGEST_PAUSE_MS = 60_000;

type Data = Record<string, string>;

/** Keeps the two ConfigMaps of Ascend's rescheduler, and with them whatever others have put there. */
export class Publisher {
  readonly #context: Context;
  readonly #namespaces: readonly string[] | undefined;
  readonly #queue: WorkQueue;
  /** Muster's own part of each, as last published. */
  readonly #published = new Map<string, string>();
  readonly #refusals = new Map<string, { message: string; pauseMs: number }>();

  constructor(context: Context, namespaces: readonly string[] | undefined) {
    this.#context = context;
    this.#namespaces = namespaces;
    this.#queue = new WorkQueue({ ...context, concurrency: 2, work: (key) => this.#publish(key) });
  }

  look(): void {
    for (const address of [FAULTS, HISTORY]) this.#queue.addAfter(GATHER_MS, keyOf(address));
  }

  stop(): void {
    this.#queue.clear();
  }

  /** What is there already, by job. One that is missing or unreadable counts as empty. */
  async readHistories(): Promise<Map<string, RestartHistory>> {
    try {
      const map = await this.#context.api.call<V1ConfigMap>('GET', pathOf(CONFIG_MAPS, HISTORY));
      return historiesIn(map.data?.[HISTORY_KEY] ?? '');
    } catch (error) {
      const message = `no history is restored from ConfigMap ${keyOf(HISTORY)}: ${whyUnreadable(error)}`;
      this.#context.log[hasStatus(error, 404) ? 'info' : 'warn']({}, message);
      return new Map();
    }
  }

  #dataFor(address: Address, before: Data, now: number): Data {
    const { fleet } = this.#context.engine;
    const isOthers = (key: string): boolean => this.#namespaces?.every((name) => !key.startsWith(`${name}/`)) ?? false;
    if (address === HISTORY) return { [HISTORY_KEY]: historyText(fleet, before[HISTORY_KEY] ?? '', isOthers) };
    return {
      // Where another rescheduler has the other namespaces, the nodes are its to report.
      ...(!this.#namespaces && { 'fault-node': faultNodesText(fleet, before['fault-node'] ?? '', now) }),
      'remain-retry-times': retriesText(fleet, before['remain-retry-times'] ?? '', isOthers),
    };
  }

  async #publish(key: string): Promise<void> {
    const { api, clock, engine } = this.#context;
    const address = key === keyOf(HISTORY) ? HISTORY : FAULTS;
    const ownPart = (): string => JSON.stringify(this.#dataFor(address, {}, 0));
    if (ownPart() === this.#published.get(key)) return;
    this.#published.delete(key);
    try {
      const path = pathOf(CONFIG_MAPS, address);
      const map = await api.call<V1ConfigMap>('GET', path).catch(ignoring(404));
      const [own, data] = [ownPart(), this.#dataFor(address, map?.data ?? {}, clock.now())];
      const body = { metadata: address, ...map, data: { ...map?.data, ...data } };
      if (!map) await api.call('POST', pathOf(CONFIG_MAPS, { namespace: address.namespace }), { body });
      else if (Object.entries(data).some(([name, text]) => map.data?.[name] !== text))
        await api.call('PUT', path, { body });
      this.#published.set(key, own);
      this.#refusals.delete(key);
    } catch (error) {
      if (!hasStatus(error, 403, 404)) throw error;
      const plan = [warn(FLEET, 'NotPublished', `ConfigMap ${key} cannot be written: ${error.message}`)];
      const last = this.#refusals.get(key);
      if (last?.message !== error.message) engine.report(`publishing ${key}`, { plan: () => plan });
      const pauseMs = last ? Math.min(last.pauseMs * 2, LONGEST_PAUSE_MS) : FIRST_PAUSE_MS;
      this.#refusals.set(key, { message: error.message, pauseMs });
      this.#queue.addAfter(pauseMs, key);
    }
  }
}
