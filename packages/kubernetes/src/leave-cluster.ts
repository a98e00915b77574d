// Takes away what would mislead a cluster, or hold up its drains, once no coordinator keeps it up to date.
import type { V1Node } from '@kubernetes/client-node';
import { Api } from './api.ts';
import type { Confinement } from './confinement.ts';
import { BUDGET_OF, BUDGETS } from './disruption-budgets.ts';
import { hasStatus, ignoring } from './errors.ts';
import type { Credentials } from './kubeconfig.ts';
import { CONDITION } from './node-health.ts';
import { keyOf, type KubeObject, NODES, pathOf, TAINT } from './objects.ts';

const LIST_WITHIN_MS = 60_000;
const TRIES = 5;

/** Yields what it has done, as it goes. */
export async function* leaveCluster(credentials: Credentials, confinement?: Confinement): AsyncIterable<string> {
  const api = new Api(credentials, () => true);
  try {
    for (const node of (confinement?.marksNodes ?? true) ? await list<V1Node>(api, pathOf(NODES)) : [])
      if (await unmark(api, node)) yield `unmarked node/${node.metadata?.name}`;
    for (const namespace of confinement?.namespaces ?? [undefined]) {
      for (const { metadata } of await list(api, pathOf(BUDGETS, { namespace }), { labelSelector: BUDGET_OF })) {
        await api.call('DELETE', pathOf(BUDGETS, metadata)).catch(ignoring(404));
        yield `deleted poddisruptionbudget/${keyOf(metadata)}`;
      }
    }
  } finally {
    api.close();
  }
}

async function list<T extends KubeObject>(api: Api, path: string, query = {}): Promise<T[]> {
  return (await api.call<{ items: T[] }>('GET', path, { query, timeoutMs: LIST_WITHIN_MS })).items;
}

/** Answers whether it had a mark. */
async function unmark(api: Api, node: V1Node): Promise<boolean> {
  const wasTainted = await untaint(api, node, TRIES);
  if (!node.status?.conditions?.some(({ type }) => type === CONDITION)) return wasTainted;
  const body = { status: { conditions: [{ type: CONDITION, $patch: 'delete' }] } };
  const path = `${pathOf(NODES, node.metadata)}/status`;
  await api.call('PATCH', path, { body, patch: 'strategic-merge' }).catch(ignoring(404));
  return true;
}

/** Taints are written as one list, so only on condition that nobody else has changed the Node. */
async function untaint(api: Api, { metadata = {}, spec }: V1Node, tries: number): Promise<boolean> {
  if (!spec?.taints?.some(({ key }) => key === TAINT)) return false;
  const taints = spec.taints.filter(({ key }) => key !== TAINT);
  const body = { metadata: { resourceVersion: metadata.resourceVersion }, spec: { taints } };
  try {
    await api.call('PATCH', pathOf(NODES, metadata), { body }).catch(ignoring(404));
  } catch (error) {
    if (!hasStatus(error, 409) || tries === 1) throw error;
    const query = { fieldSelector: `metadata.name=${metadata.name}` };
    for (const node of await list<V1Node>(api, pathOf(NODES), query)) await untaint(api, node, tries - 1);
  }
  return true;
}
