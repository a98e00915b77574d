import { isDeepStrictEqual } from 'node:util';
import type { V1LabelSelector, V1Pod, V1PodDisruptionBudget } from '@kubernetes/client-node';
import {
  type Change,
  currentPods,
  type InstanceSetRecord,
  instancesOf,
  isServing,
  meetsRequirement,
  qualifiedName,
} from '@muster/fleet';
import { limitOf, type NodeRequirement } from '@muster/model';
import type { Cache } from './cache.ts';
import type { Context } from './context.ts';
import { ignoring } from './errors.ts';
import {
  type Address,
  INSTANCE_SET,
  keyOf,
  type Kind,
  type KubeObject,
  labelOf,
  namespaceOf,
  pathOf,
  RANK,
} from './objects.ts';
import { referenceTo } from './resources/ownership.ts';
import { WorkQueue } from './work-queue.ts';

export const BUDGETS: Kind<V1PodDisruptionBudget> = { root: '/apis/policy/v1', plural: 'poddisruptionbudgets' };
/** On Muster's own budgets: the id of the set. */
export const BUDGET_OF = 'muster.dev/budget-of';

const SETS_AT_ONCE = 8;
/** Each look walks the whole set. */
const GATHER_MS = 50;

/** Keeps a PodDisruptionBudget for each instance set, so that evictions keep to its `maxUnavailable`. */
export class DisruptionBudgets {
  readonly #context: Context;
  readonly #budgets: Cache<V1PodDisruptionBudget>;
  readonly #queue: WorkQueue;

  constructor(context: Context) {
    this.#context = context;
    this.#budgets = context.watch(BUDGETS, {
      optional: true,
      onChange: (budget) => (isOurs(budget) ? this.#look(setKeyOf(budget)) : this.#lookAtSets(namespaceOf(budget))),
      onState: () => this.lookAtEverything(),
    });
    this.#queue = new WorkQueue(context, SETS_AT_ONCE, (key) => this.#converge(key));
  }

  lookAtEverything(): void {
    this.#lookAtSets();
    for (const budget of this.#budgets.values()) this.#look(setKeyOf(budget));
  }

  podChanged(pod: V1Pod): void {
    this.#look(setKeyOf(pod));
  }

  committed(changes: readonly Change[]): void {
    for (const { table, before, after } of changes) {
      const set = table === 'instanceSets' && (after ?? before);
      if (set) this.#look(qualifiedName(set));
      const job = table === 'jobs' ? (after ?? before) : undefined;
      if (job?.instance) this.#look(keyOf({ namespace: job.namespace, name: job.instance.setName }));
    }
  }

  #lookAtSets(namespace?: string): void {
    for (const set of this.#context.engine.fleet.instanceSets.values())
      if ((namespace ?? set.namespace) === set.namespace) this.#look(qualifiedName(set));
  }

  #look(key: string | undefined): void {
    if (key !== undefined && this.#budgets.served) this.#queue.addAfter(GATHER_MS, key);
  }

  async #converge(key: string): Promise<void> {
    const { api, engine } = this.#context;
    const [namespace = '', name] = key.split('/');
    const address: Address = { namespace, name: `muster-${name}` };
    const found = this.#budgets.get(address);
    if (!this.#budgets.knows(namespace) || (found && !isOurs(found))) return;
    const [set] = engine.fleet.instanceSetsByName.get(key);
    const spec = set && this.#specFor(set);
    if (found && !(spec && labelOf(found, BUDGET_OF) === set.id)) {
      const body = { preconditions: { uid: found.metadata?.uid } };
      await api.call('DELETE', pathOf(BUDGETS, address), { body }).catch(ignoring(404, 409));
    } else if (found) {
      if (!isDeepStrictEqual(found.spec, spec)) await this.#budgets.send('PATCH', address, { spec }, 404);
    } else if (spec) {
      const labels = { [INSTANCE_SET]: set.name, [BUDGET_OF]: set.id };
      const ownerReferences = set.source && [referenceTo(set.source)];
      await this.#budgets.create({ metadata: { ...address, labels, ownerReferences }, spec });
    }
  }

  /**
   * A budget counts pods, and each evicted pod may take another instance down, so it spares `maxUnavailable` pods.
   * Kubernetes refuses to evict a pod that two budgets select, so this one leaves to someone else's what that has.
   */
  #specFor(set: InstanceSetRecord): V1PodDisruptionBudget['spec'] {
    const { engine, pods } = this.#context;
    const { fleet } = engine;
    const ofSet = pods.where(setKeyOf, qualifiedName(set));
    const jobs = instancesOf(fleet, set.id);
    const outside = jobs.filter((job) => isServing(fleet, job) && currentPods(fleet, job)[0]?.runtime === 'process');
    // Those that have been scaled away count as healthy until they have gone.
    const instances = Math.max(set.spec.instances, jobs.length) - outside.length;
    const limit = limitOf(set.spec, set.spec.instances);
    if (ofSet.length === 0 || instances <= limit) return undefined;

    const others = this.#budgets.where(namespaceOf, set.namespace).filter((budget) => !isOurs(budget));
    const taken = ofSet.filter((pod) => others.some(({ spec }) => selects(spec?.selector, pod)));
    if (taken.some((pod) => (labelOf(pod, RANK) ?? '0') !== '0')) return undefined;
    const podsEach = set.spec.replicas - (taken.length > 0 ? 1 : 0);
    if (podsEach === 0) return undefined;
    // A leader is without its rank while its instance serves nothing.
    const matchExpressions = [
      { key: RANK, operator: 'Exists' },
      ...(taken.length > 0 ? [{ key: RANK, operator: 'NotIn', values: ['0'] }] : []),
    ];
    return {
      selector: { matchLabels: { [INSTANCE_SET]: set.name }, matchExpressions },
      minAvailable: instances * podsEach - limit,
      unhealthyPodEvictionPolicy: 'AlwaysAllow',
    };
  }
}

function isOurs(budget: KubeObject): boolean {
  return labelOf(budget, BUDGET_OF) !== undefined;
}

function setKeyOf(object: KubeObject): string | undefined {
  const name = labelOf(object, INSTANCE_SET);
  return name && keyOf({ namespace: namespaceOf(object), name });
}

/** An empty selector selects every pod, and a missing one none. */
function selects(selector: V1LabelSelector | undefined, pod: V1Pod): boolean {
  if (!selector) return false;
  const { matchLabels = {}, matchExpressions = [] } = selector;
  return (
    Object.entries(matchLabels).every(([name, value]) => labelOf(pod, name) === value) &&
    matchExpressions.every((each) => meetsRequirement(labelOf(pod, each.key), each as NodeRequirement))
  );
}
