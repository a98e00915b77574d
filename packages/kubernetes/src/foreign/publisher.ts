import type { V1ConfigMap } from '@kubernetes/client-node';
import { eventHappened, FLEET, type RestartHistory, warn } from '@muster/fleet';
import { backOffMs } from '@muster/model';
import type { Context } from '../context.ts';
import { hasStatus, ignoring } from '../errors.ts';
import { type Address, CONFIG_MAPS, keyOf, pathOf } from '../objects.ts';
import { WorkQueue } from '../work-queue.ts';
import { foreignJobAt } from './group-facts.ts';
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

/** What is there already, by job. One that is missing or unreadable counts as empty. */
export async function readHistories({ api, log }: Context): Promise<Map<string, RestartHistory>> {
  try {
    const map = await api.call<V1ConfigMap>('GET', pathOf(CONFIG_MAPS, HISTORY));
    return historiesIn(map.data?.[HISTORY_KEY] ?? '');
  } catch (error) {
    const message = `no history is restored from ConfigMap ${keyOf(HISTORY)}: ${whyUnreadable(error)}`;
    log[hasStatus(error, 404) ? 'info' : 'warn']({}, message);
    return new Map();
  }
}

/** Keeps the two ConfigMaps of Ascend's rescheduler, and with them whatever others have put there. */
export function configMapPublisher(
  context: Context,
  namespaces: readonly string[] | undefined,
  exists: (key: string) => boolean,
): () => void {
  const { api, clock, engine } = context;
  const queue = new WorkQueue(context, 2, publish);
  /** Muster's own part of each, as last published. */
  const published = new Map<string, string>();
  const refusals = new Map<string, { message: string; failures: number }>();
  return () => [FAULTS, HISTORY].forEach((address) => queue.addAfter(GATHER_MS, keyOf(address)));

  function dataFor(address: Address, before: Data, now: number): Data {
    const { fleet } = engine;
    // The vendor's rescheduler keeps its budgets here, for the jobs that are left to it.
    const isOthers = (key: string): boolean =>
      namespaces?.every((name) => !key.startsWith(`${name}/`)) === true ||
      (exists(key) && foreignJobAt(fleet, key)?.foreign.unprotected !== null);
    if (address === HISTORY) return { [HISTORY_KEY]: historyText(fleet, before[HISTORY_KEY] ?? '', isOthers) };
    return {
      // Where another rescheduler has the other namespaces, the nodes are its to report.
      ...(!namespaces && { 'fault-node': faultNodesText(fleet, before['fault-node'] ?? '', now) }),
      'remain-retry-times': retriesText(fleet, before['remain-retry-times'] ?? '', isOthers),
    };
  }

  async function publish(key: string): Promise<void> {
    const address = key === keyOf(HISTORY) ? HISTORY : FAULTS;
    const ownPart = (): string => JSON.stringify(dataFor(address, {}, 0));
    if (ownPart() === published.get(key)) return;
    published.delete(key);
    try {
      const path = pathOf(CONFIG_MAPS, address);
      const map = await api.call<V1ConfigMap>('GET', path).catch(ignoring(404));
      const [own, data] = [ownPart(), dataFor(address, map?.data ?? {}, clock.now())];
      const body = { metadata: address, ...map, data: { ...map?.data, ...data } };
      if (!map) await api.call('POST', pathOf(CONFIG_MAPS, { namespace: address.namespace }), { body });
      else if (Object.entries(data).some(([name, text]) => map.data?.[name] !== text))
        await api.call('PUT', path, { body });
      published.set(key, own);
      refusals.delete(key);
    } catch (error) {
      if (!hasStatus(error, 403, 404)) throw error;
      const warning = warn(FLEET, 'NotPublished', `ConfigMap ${key} cannot be written: ${error.message}`);
      const last = refusals.get(key);
      if (last?.message !== error.message) engine.report(`publishing ${key}`, eventHappened(warning));
      const failures = last?.failures ?? 0;
      refusals.set(key, { message: error.message, failures: failures + 1 });
      queue.addAfter(backOffMs(failures, FIRST_PAUSE_MS, LONGEST_PAUSE_MS), key);
    }
  }
}
