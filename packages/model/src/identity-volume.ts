// How a Kubernetes pod tells its node's agent which of Muster's pods it is: by a volume that the kubelet fills.
import type { PodIdentity } from './agent-protocol.ts';

/** It has the files `identity`, `namespace` and `name`. */
export const IDENTITY_VOLUME = 'muster-identity';

/** The name of the Kubernetes pod that stands for a pod, or that keeps a spare's place. */
export function kubernetesNameOf({ name, owner }: PodIdentity, placeholder = owner.kind === 'Spares'): string {
  return placeholder ? `${name}-placeholder` : name;
}
