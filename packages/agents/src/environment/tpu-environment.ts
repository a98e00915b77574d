import type { HostRecord, PodRecord } from '@muster/fleet';
import { type TpuShape, tpuShapeOf, withPort } from '@muster/model';
import type { Roster } from './roster.ts';

type Variables = Record<string, string>;
type Grid = readonly [x: number, y: number, z: number];

/** JAX's own default. The ports from 8476 are libtpu's. */
const JAX_TPU_PORT = 8482;
const SKIP_METADATA = { TPU_SKIP_MDS_QUERY: '1' };

/** By number of chips. The first also gives a worker's chips in every family. */
const FLAT_GRIDS: Readonly<Record<number, Grid>> = {
  1: [1, 1, 1],
  2: [1, 2, 1],
  4: [2, 2, 1],
  8: [2, 4, 1],
  16: [4, 4, 1],
  32: [4, 8, 1],
  64: [8, 8, 1],
  128: [8, 16, 1],
  256: [16, 16, 1],
};
/** Past one cube, a type comes in several shapes, twisted or not. */
const SOLID_GRIDS: Readonly<Record<number, Grid>> = {
  4: [2, 2, 1],
  8: [2, 2, 2],
  16: [2, 2, 4],
  32: [2, 4, 4],
  64: [4, 4, 4],
};

/** For a job that has a whole slice, on which each rank is the worker of that index. */
export function tpuEnvironment({ job, pods }: Roster, pod: PodRecord, host: HostRecord): Variables {
  const { slice } = job.spec.template;
  if (slice === undefined || !host.chips.some(({ vendor }) => vendor === 'tpu')) return {};
  const addresses = pods.map(({ address }) => address);
  const [first = pod.address] = addresses;
  return {
    TPU_ACCELERATOR_TYPE: slice,
    ...layoutOf(slice, pod, host),
    TPU_WORKER_ID: String(pod.rank),
    TPU_WORKER_HOSTNAMES: addresses.join(','),
    JAX_COORDINATOR_ADDRESS: withPort(first, JAX_TPU_PORT),
    JAX_PLATFORMS: 'tpu,cpu',
    PJRT_DEVICE: 'TPU',
  };
}

/** The metadata server is skipped only where all that it says of the slice comes from somewhere else. */
function layoutOf(type: string, pod: PodRecord, { facts: { tpuEnv = {} } }: HostRecord): Variables {
  // Google's device plugin gives the rest.
  if (pod.runtime === 'kubernetes') return SKIP_METADATA;
  if (Object.keys(tpuEnv).length > 0) return tpuEnv;
  // The index of a host that was added by hand need not be the one in its metadata, which JAX would go by.
  const shape = tpuShapeOf(type);
  return (shape && layoutByType(shape)) ?? {};
}

/** What Google's driver for Kubernetes gives a slice of this type. */
function layoutByType({ family, chips, chipsPerWorker }: TpuShape): Variables | undefined {
  const isFlat = family === 'v5e' || family === 'v6e';
  const [grid, worker] = [(isFlat ? FLAT_GRIDS : SOLID_GRIDS)[chips], FLAT_GRIDS[chipsPerWorker]];
  if (!grid || !worker) return undefined;
  const isCube = grid.every((side) => side === 4);
  const layout = {
    CHIPS_PER_HOST_BOUNDS: worker.join(','),
    HOST_BOUNDS: [grid[0] / worker[0], grid[1] / worker[1], grid[2] / worker[2]].join(','),
    WRAP: grid.map((side) => isCube || side === 16).join(','),
    ALT: 'false',
  };
  return {
    ...SKIP_METADATA,
    // The driver gives these under both names.
    ...layout,
    TPU_CHIPS_PER_HOST_BOUNDS: layout.CHIPS_PER_HOST_BOUNDS,
    TPU_HOST_BOUNDS: layout.HOST_BOUNDS,
    TPU_TOPOLOGY: grid.slice(0, isFlat ? 2 : 3).join('x'),
    TPU_TOPOLOGY_WRAP: layout.WRAP,
    TPU_TOPOLOGY_ALT: layout.ALT,
    ...(isCube && family !== 'tpu7x' && { ENABLE_ICI_RESILIENCY: 'true' }),
  };
}
