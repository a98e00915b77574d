// A LimitRange gives its default limit to a container that has none, even one that requests more, and the pod is then invalid.
import type { V1Container, V1Pod } from '@kubernetes/client-node';
import { hasStatus } from './errors.ts';

const ABOVE_LIMIT =
  /spec\.(containers|initContainers)\[(\d+)\]\.resources\.requests: Invalid value: "[^"]*": must be less than or equal to (\S+) limit/g;

/** Sends the pod. Where a default limit was too low, it is sent again with the request as the limit. */
export async function withinLimitRange<T>(pod: V1Pod, send: (pod: V1Pod) => Promise<T>): Promise<T> {
  try {
    return await send(pod);
  } catch (error) {
    if (!hasStatus(error, 422)) throw error;
    const mended = structuredClone(pod);
    let isMended = false;
    for (const [, list, at, resource = ''] of error.message.matchAll(ABOVE_LIMIT)) {
      const containers: V1Container[] | undefined = mended.spec?.[list === 'containers' ? list : 'initContainers'];
      const resources = containers?.[Number(at)]?.resources;
      const request = resources?.requests?.[resource];
      // A limit that the podTemplate gives is its author's to correct.
      if (!resources || request === undefined || resources.limits?.[resource] !== undefined) continue;
      resources.limits = { ...resources.limits, [resource]: request };
      isMended = true;
    }
    if (!isMended) throw error;
    return send(mended);
  }
}
