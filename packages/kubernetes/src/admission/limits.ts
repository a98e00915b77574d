// The ResourceQuotas and Volcano's queues that limit a workload.
import type { V1PodSpec, V1ResourceQuota } from '@kubernetes/client-node';
import { amountOf } from '@muster/model';
import type { Cache } from '../cache.ts';
import type { Context } from '../context.ts';
import { type Kind, namespaceOf, type Queue } from '../objects.ts';
import { counts } from './quota-rules.ts';
import { type Use, Uses } from './uses.ts';

const QUOTAS: Kind<V1ResourceQuota> = { root: '/api/v1', plural: 'resourcequotas' };

export interface Limit {
  /** Such as `ResourceQuota chips`. */
  readonly title: string;
  readonly hard: Readonly<Record<string, string>>;
  /** Of a quota: what the API server counts. That includes pods that are ending, and lags. */
  readonly used?: Readonly<Record<string, string>>;
  uses(): Use[];
}

/** Those that Muster may not read are not foreseen. The cluster then refuses the pods themselves. */
export class Limits {
  readonly uses: Uses;
  readonly #quotas: Cache<V1ResourceQuota>;
  readonly #queues: Cache<Queue>;

  constructor(context: Context, onChange: () => void) {
    this.uses = new Uses(context);
    this.#quotas = context.watch(QUOTAS, { optional: true, onChange, onState: onChange });
    this.#queues = context.queues;
  }

  /** Whether each kind has been listed, or has failed to be. */
  get areKnown(): boolean {
    return [this.#quotas, this.#queues].every(({ synced, problem }) => synced || problem);
  }

  /** Changes when an admin changes a limit of that namespace, or any queue. `withUse`: or a quota's count does. */
  rulesOf(namespace: string, withUse = false): string {
    const quotas = this.#quotas.where(namespaceOf, namespace);
    return JSON.stringify([
      quotas.map(({ spec, status }) => [spec, status?.hard, withUse && status?.used]),
      [...this.#queues.values()].map(({ metadata, spec, status }) => [metadata?.name, spec, status?.state]),
    ]);
  }

  whyClosed(name: string | undefined): string | undefined {
    if (name === undefined || !this.#queues.served) return undefined;
    const queue = this.#queues.get({ name });
    if (!queue) return `Volcano has no queue ${name}`;
    const { state = 'not yet open' } = queue.status ?? {};
    return state === 'Open' ? undefined : `Volcano's queue ${name} is ${state}`;
  }

  on(spec: V1PodSpec, namespace: string, queue: string | undefined): Limit[] {
    const quotas = this.#quotas.where(namespaceOf, namespace).filter((quota) => counts(quota, spec));
    return [
      ...quotas.map((quota) => ({
        title: `ResourceQuota ${quota.metadata?.name}`,
        hard: quota.spec?.hard ?? {},
        used: quota.status?.used ?? {},
        uses: () => this.uses.ofNamespace(namespace).filter((use) => counts(quota, use.spec)),
      })),
      ...this.ofQueue(queue),
    ];
  }

  ofQueue(queue: string | undefined): Limit[] {
    // Volcano sets the root's capability to the whole cluster, and room is the allocator's to judge.
    return this.#lineOf(queue)
      .filter((name) => name !== 'root')
      .flatMap((name) => this.#capabilityOf(name, queue));
  }

  #capabilityOf(name: string, queue: string | undefined): Limit[] {
    // For these two, Volcano takes 0 to mean no limit.
    const hard = Object.entries(this.#queues.get({ name })?.spec?.capability ?? {}).filter(
      ([resource, quantity]) => amountOf(quantity) > 0 || (resource !== 'cpu' && resource !== 'memory'),
    );
    const uses = (): Use[] =>
      [...this.#queues.values()].flatMap(({ metadata: { name: other = '' } = {} }) =>
        this.#lineOf(other).includes(name) ? this.uses.ofQueue(other) : [],
      );
    const title = `Volcano's queue ${name}${name === queue ? '' : `, above queue ${queue},`}`;
    return hard.length > 0 ? [{ title, hard: Object.fromEntries(hard), uses }] : [];
  }

  /** The queue and its parents. */
  #lineOf(queue: string | undefined): string[] {
    const line: string[] = [];
    for (let name = queue; name && !line.includes(name); name = this.#queues.get({ name })?.spec?.parent)
      line.push(name);
    return line;
  }
}
