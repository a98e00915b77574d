import {
  canFreeze,
  endpointOf,
  newId,
  newPod,
  type PodBase,
  type PodRecord,
  runtimeOf,
  type World,
} from '@muster/fleet';
import { demandOf, type PodIdentity, type Template } from '@muster/model';

/** A pod gets two ports: its own, and the next one, on which rank 0 meets its peers. */
const PORTS_PER_POD = 2;

export const LEAST_WASTE = 'placed where it wastes least';

type Particulars<Pod extends PodRecord> = Omit<Pod, keyof PodBase> &
  Pick<Pod, 'host' | 'chips' | 'placement'> &
  Partial<Pod>;

/** A pod's name is its owner's, and the ending for its id. Undefined when the host's ports have run out. */
export type MakePod = <Pod extends PodRecord>(ending: (id: string) => string, own: Particulars<Pod>) => Pod | undefined;

/** Makes one owner's pods from a template, with ports that no pod at the same address holds. */
export function podMaker(world: World, owner: PodIdentity['owner'], namespace: string, template: Template): MakePod {
  const { fleet, now, random, settings } = world;
  const common = { owner, namespace, demand: demandOf(template), rank: 0, attempt: 0 };
  const shouldFreeze = fleet.jobs.get(owner.uid)?.spec.recovery.onDisconnect === 'freeze';
  const picked = new Set<string>();

  function pickPort(address: string): number | undefined {
    const { first, last } = settings.podPorts;
    const slots = Math.floor((last - first + 1) / PORTS_PER_POD);
    // A random start keeps a rank left over from an earlier attempt from finding the new rendezvous.
    const start = Math.floor(random() * slots);
    for (let step = 0; step < slots; step++) {
      const port = first + ((start + step) % slots) * PORTS_PER_POD;
      const endpoint = endpointOf(address, port);
      if (fleet.holdersByEndpoint.has(endpoint) || picked.has(endpoint)) continue;
      picked.add(endpoint);
      return port;
    }
    return undefined;
  }

  return <Pod extends PodRecord>(ending: (id: string) => string, own: Particulars<Pod>) => {
    const host = fleet.hosts.get(own.host);
    const address = host?.facts.address ?? own.host;
    const port = pickPort(address);
    const namedPorts: Record<string, number> = {};
    for (const name of template.ports) {
      const named = pickPort(address);
      if (named === undefined) return undefined;
      namedPorts[name] = named;
    }
    if (port === undefined) return undefined;
    const id = newId(random);
    const identity = { id, name: `${owner.name}-${ending(id)}`, chips: [], ...common, port, namedPorts };
    const fencing = shouldFreeze && host && canFreeze(host) && { freezes: true };
    return newPod<Pod>(identity, { runtime: runtimeOf(host), address, createdAt: now, ...fencing, ...own });
  };
}
