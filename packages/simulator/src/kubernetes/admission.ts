// The API server's admission of pods: an admin's policies first, and ResourceQuotas last.
import { isDeepStrictEqual } from 'node:util';
import { amountOf, ApiError, reservedBy } from '@muster/kubernetes';
import { sum } from '@muster/model';
import { type Context, soon } from '../world/events.ts';
import { hasFinalPhase, type Kinds, type Objects, type Pod } from './objects.ts';

type Quota = Kinds['resourcequotas'];

/** Such as Pod Security or a webhook. It answers why it denies a pod. */
export type Policy = (pod: Pod) => string | undefined;

function chargeOf({ spec }: Pod, name: string): number {
  return name === 'pods' ? 1 : spec ? reservedBy(spec, name.replace(/^requests\./, '')) : 0;
}

function withUsed(quota: Quota, used: (name: string) => number): Quota {
  const hard = quota.spec?.hard ?? {};
  return {
    ...quota,
    status: { hard, used: Object.fromEntries(Object.keys(hard).map((name) => [name, String(used(name))])) },
  };
}

export class Admission {
  readonly policies = new Set<Policy>();
  readonly #objects: Objects;

  /** A quota counts a new pod at once, and one that has ended only when its controller gets to it. */
  constructor(context: Context, objects: Objects) {
    this.#objects = objects;
    const recount = soon(context, 1000, () => this.#recount());
    objects.listen(() => objects.list('resourcequotas').length > 0 && recount());
  }

  /** Throws unless the pod is admitted. */
  admit(pod: Pod, isDryRun: boolean): void {
    const forbidden = (why: string): ApiError =>
      new ApiError(403, `pods "${pod.metadata?.name}" is forbidden: ${why}`, 'Forbidden');
    for (const policy of this.policies) {
      const denial = policy(pod);
      if (denial !== undefined) throw forbidden(denial);
    }
    const quotas = this.#objects
      .list('resourcequotas')
      .filter((each) => each.metadata?.namespace === pod.metadata?.namespace);
    const usedWith = ({ status }: Quota, name: string): number => amountOf(status?.used?.[name]) + chargeOf(pod, name);
    for (const quota of quotas) {
      for (const [name, hard] of Object.entries(quota.spec?.hard ?? {})) {
        if (chargeOf(pod, name) === 0 || usedWith(quota, name) <= amountOf(hard)) continue;
        const amounts = `requested: ${name}=${chargeOf(pod, name)}, used: ${name}=${quota.status?.used?.[name] ?? 0}`;
        throw forbidden(`exceeded quota: ${quota.metadata?.name}, ${amounts}, limited: ${name}=${hard}`);
      }
    }
    for (const quota of isDryRun ? [] : quotas)
      this.#objects.update(
        'resourcequotas',
        withUsed(quota, (name) => usedWith(quota, name)),
      );
  }

  #recount(): void {
    for (const quota of this.#objects.list('resourcequotas')) {
      const pods = this.#objects
        .list('pods')
        .filter((pod) => pod.metadata?.namespace === quota.metadata?.namespace && !hasFinalPhase(pod));
      const counted = withUsed(quota, (name) => sum(pods.map((pod) => chargeOf(pod, name))));
      if (!isDeepStrictEqual(counted, quota)) this.#objects.update('resourcequotas', counted);
    }
  }
}
