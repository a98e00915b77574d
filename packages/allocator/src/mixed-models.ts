import { type FleetView, type JobRecord, Usage } from '@muster/fleet';
import { fit, requestOf } from './fit.ts';

/** Warns of a gang that leaves its chip model open on a fleet that has several, as most collectives need one. */
export function mixedModelWarnings(fleet: FleetView, { spec }: JobRecord): string[] {
  const { chips, chipModels, slice } = spec.template;
  if (spec.replicas === 1 || chips === 0 || chipModels.length > 0 || slice !== undefined) return [];
  if (!hasSeveralModels(fleet)) return [];

  const request = requestOf(spec);
  const idle = new Usage();
  let first: string | undefined;
  for (const host of fleet.hosts.values()) {
    const model = host.chips[0]?.model;
    if (model === first || 'misfit' in fit(host, idle, request)) continue;
    if (first === undefined) first = model;
    else return [`its ranks may get different chip models, such as ${first} and ${model}; set template.chipModels`];
  }
  return [];
}

/** Saves a look at every host of a fleet that has one. */
function hasSeveralModels({ capacity }: FleetView): boolean {
  return new Set([...capacity.peersByRoom.values()].flatMap(({ room }) => room.kind.models)).size > 1;
}
