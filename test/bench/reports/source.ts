export { applyManifests, joinHost, startControlPlane } from '@muster/api';
export { resolveSettings } from '@muster/fleet';
export { manifestSchema, parse } from '@muster/model';
export { MemoryStore, VirtualClock } from '@muster/simulator';
