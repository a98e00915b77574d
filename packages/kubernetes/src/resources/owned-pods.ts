import { createHash } from 'node:crypto';
import type { V1Pod } from '@kubernetes/client-node';
import type { PodIdentity } from '@muster/model';
import type { Context } from '../context.ts';
import { ignoring } from '../errors.ts';
import { isTerminating, keyOf, pathOf, PODS } from '../kinds.ts';
import { IDENTITY, labelOf, NAME, POD_ID, podIdOf } from '../marks.ts';
import { hasTerminated, nodeNameOf } from '../pod-status.ts';
import type { CustomObject } from './dialect.ts';
import { needsOf, POOL_NAME } from './opensandbox.ts';
import { controllerUidOf } from './ownership.ts';

function idFrom(uid = ''): string {
  return createHash('sha256').update(uid).digest('hex').slice(0, 16);
}

/** The pods that a custom resource already has when Muster first meets it. */
export class OwnedPods {
  readonly #context: Context;
  readonly #byOwner: (uid: string) => V1Pod[];

  constructor(context: Context) {
    this.#context = context;
    this.#byOwner = context.pods.index(controllerUidOf);
  }

  of(owner: CustomObject | undefined): V1Pod[] {
    return this.#byOwner(owner?.metadata.uid ?? '').filter(
      (pod) => pod.metadata?.namespace === owner?.metadata.namespace && !isTerminating(pod) && !hasTerminated(pod),
    );
  }

  /** Why the fleet does not have them all yet; undefined once it does. A pod is found when its host has joined. */
  async whyMissing(owner: CustomObject | undefined): Promise<string | undefined> {
    const isOpenSandboxes = (pod: V1Pod): boolean => labelOf(pod, POOL_NAME) !== undefined && !labelOf(pod, POD_ID);
    for (const pod of this.of(owner).filter(isOpenSandboxes)) {
      if (needsOf(pod.spec?.containers[0]).chips > 0) {
        return `cannot tell which chips pod ${pod.metadata?.name} has, as another controller made it; delete it`;
      }
      if (owner) await this.#takeOver(owner, pod);
    }
    const missing = this.of(owner).find((pod) => {
      const id = podIdOf(pod);
      return id !== undefined && !this.#context.engine.fleet.pods.get(id);
    });
    return missing && `waiting for the agent of node ${nodeNameOf(missing)}, which has pod ${missing.metadata?.name}`;
  }

  /** Marks a pod of OpenSandbox's own controller as Muster's. One without a node has served nobody, and is deleted. */
  async #takeOver({ metadata: owner }: CustomObject, { metadata = {}, spec }: V1Pod): Promise<void> {
    const { api, pods } = this.#context;
    const path = pathOf(PODS, metadata);
    const { cpu, memoryMiB } = needsOf(spec?.containers[0]);
    const identity: PodIdentity = {
      id: idFrom(metadata.uid),
      name: metadata.name ?? '',
      namespace: owner.namespace,
      owner: { kind: 'Pool', name: owner.name, uid: idFrom(owner.uid) },
      demand: { chipShare: 0, milliCpu: Math.ceil(cpu * 1000), memoryMiB },
      rank: 0,
      attempt: 0,
      chips: [],
      port: 0,
    };
    const annotations = { [NAME]: keyOf(metadata), [IDENTITY]: JSON.stringify(identity) };
    const marks = { uid: metadata.uid, labels: { [POD_ID]: identity.id }, annotations };
    const writing = spec?.nodeName
      ? api.call<V1Pod>('PATCH', path, { body: { metadata: marks } })
      : api.call<V1Pod>('DELETE', path, { body: { preconditions: { resourceVersion: metadata.resourceVersion } } });
    const written = await writing.catch(ignoring(404));
    if (written && spec?.nodeName) pods.remember(written);
  }
}
