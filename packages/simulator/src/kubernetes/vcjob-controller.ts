// What Volcano's job controller adds to a plain owner: the vcjob itself, and a policy for pods that fail or go.
import { Route } from '../world/network.ts';
import type { Cluster } from './cluster.ts';
import type { Submitted } from './foreign-owner.ts';
import type { Kinds, ObjectEvent, Pod } from './objects.ts';

const VERSION = 'volcano.sh/job-version';

export interface Policy {
  readonly event: 'PodEvicted' | 'PodFailed';
  readonly action: 'RestartJob' | 'AbortJob';
  readonly maxRetry: number;
}

export class VcjobController {
  phase = 'Running';
  retryCount = 0;
  #version = 0;
  readonly #cluster: Cluster;
  readonly #job: Submitted;
  readonly #policy: Policy;
  readonly #stopListening: () => void;

  constructor(cluster: Cluster, job: Submitted, policy: Policy) {
    const { routes, objects } = cluster.server;
    [this.#cluster, this.#job, this.#policy] = [cluster, job, policy];
    if (!routes.has('vcjobs')) routes.set('vcjobs', new Route(cluster));
    objects.update('vcjobs', this.#object());
    this.#stopListening = objects.listen((event) => this.#podChanged(event));
  }

  get annotations(): Record<string, string> {
    return { [VERSION]: String(this.#version), 'volcano.sh/job-retry-count': String(this.retryCount) };
  }

  delete(): void {
    this.#stopListening();
    this.#cluster.server.objects.remove('vcjobs', this.#object());
  }

  #object(): Kinds['vcjobs'] {
    const { name, uid } = this.#job;
    const status = { state: { phase: this.phase }, retryCount: this.retryCount };
    return { metadata: { namespace: 'guest', name, uid }, spec: { maxRetry: this.#policy.maxRetry }, status };
  }

  #podChanged({ plural, type, object }: ObjectEvent): void {
    if (plural !== 'pods' || object.metadata?.ownerReferences?.[0]?.uid !== this.#job.uid) return;
    const event = type === 'DELETED' ? 'PodEvicted' : (object as Pod).status?.phase === 'Failed' && 'PodFailed';
    // A pod of an earlier version is only replaced.
    if (event !== this.#policy.event || Number(object.metadata.annotations?.[VERSION]) < this.#version) return;
    this.#version++;
    if (this.#policy.action === 'AbortJob') this.phase = 'Aborted';
    else if (++this.retryCount >= this.#policy.maxRetry) this.phase = 'Failed';
    this.#cluster.server.objects.update('vcjobs', this.#object());
    this.#cluster.owner.deleteGroupAndPods(this.#job);
  }
}
