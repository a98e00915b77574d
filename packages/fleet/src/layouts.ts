// How the chips inside each type of server are linked.
import { SERVER_TYPE_LABEL } from '@muster/model';
import type { ChipRecord } from './records/chips.ts';
import { type HostRecord, labelsOf } from './records/hosts.ts';

export interface Layout {
  readonly name: string;
  /** Chips are linked in runs of this many positions. */
  readonly groupSize: number;
  /** Each size that a pod may have, and over how many groups it is split evenly. Without it, any size will do. */
  readonly groupsBySize?: Readonly<Record<number, number>>;
  /** The only sizes for a pod of a gang. */
  readonly gangSizes?: readonly number[];
  /** By size, how many free chips the best group has, then the next best. Otherwise the tightest is best. */
  readonly preferredFree?: Readonly<Record<number, readonly number[]>>;
  /** A lone pod that spans groups needs the same positions in each. */
  readonly mirrored?: boolean;
  /** Hosts with all their chips healthy go first. */
  readonly healthiestFirst?: boolean;
  /** Its hosts are also linked to each other. */
  readonly superPod?: boolean;
}

const UNLINKED: Layout = { name: 'any', groupSize: Infinity };
const MESH: Layout = { name: 'mesh', groupSize: Infinity, healthiestFirst: true };
const RINGS: Layout = {
  name: 'rings',
  groupSize: 4,
  groupsBySize: { 1: 1, 2: 1, 4: 1, 8: 2 },
  // An odd number of chips left in a ring is worth less than an even one.
  preferredFree: { 1: [1, 3, 2, 4], 2: [2, 4, 3] },
  healthiestFirst: true,
};
const TWO_MESHES: Layout = {
  name: 'two meshes',
  groupSize: 8,
  groupsBySize: { 1: 1, 2: 1, 3: 1, 4: 1, 5: 1, 6: 1, 7: 1, 8: 1, 10: 2, 12: 2, 14: 2, 16: 2 },
  mirrored: true,
};
const PAIRS: Layout = {
  name: 'pairs',
  groupSize: 2,
  groupsBySize: { 1: 1, 2: 1, 4: 2, 6: 3, 8: 4, 10: 5, 12: 6, 14: 7, 16: 8 },
  gangSizes: [2, 4, 6, 8, 10, 12, 14, 16],
};

export const LAYOUTS_BY_SERVER_TYPE: ReadonlyMap<string, Layout> = new Map([
  ['module', RINGS],
  ['half', RINGS],
  ['module-910b-8', MESH],
  ['module-910b-16', TWO_MESHES],
  ['module-a3-16', PAIRS],
  ['module-a3-16-super-pod', { ...PAIRS, name: 'super-pod of 16', gangSizes: [16], superPod: true }],
  ['module-a3-8-super-pod', { ...PAIRS, name: 'super-pod of 8', gangSizes: [8], superPod: true }],
]);

/** For a host without the label, the first that matches. An A3 calls itself a plain 910, but has two dies a card. */
const SIGNS: readonly { model: RegExp; leastChips?: number; diesPerCard?: number; layout: Layout }[] = [
  { model: /^(ascend)?(910_93\w*|910c|a3)$/i, layout: PAIRS },
  { model: /^(ascend)?910$/i, diesPerCard: 2, layout: PAIRS },
  { model: /^(ascend)?910(a|pro[ab]|premiuma)?$/i, layout: RINGS },
  { model: /^(ascend)?910b/i, leastChips: 9, layout: TWO_MESHES },
  { model: /^(ascend)?910b/i, layout: MESH },
];

export interface Wiring {
  readonly layout: Layout;
  /** Where a chip sits on the board, which its id need not say in a container or after a card was lost. */
  readonly positionOf: (chip: ChipRecord) => number;
}

const wirings = new WeakMap<HostRecord, Wiring>();

export function wiringOf(host: HostRecord): Wiring {
  let wiring = wirings.get(host);
  if (!wiring) wirings.set(host, (wiring = detectWiring(host)));
  return wiring;
}

function detectWiring(host: HostRecord): Wiring {
  const { chips } = host;
  const dies = 1 + Math.max(0, ...chips.map(({ chip }) => chip ?? 0));
  const sign = SIGNS.find(
    ({ model, leastChips = 1, diesPerCard = dies }) =>
      model.test(chips[0]?.model ?? '') && chips.length >= leastChips && diesPerCard === dies,
  );
  return {
    layout: LAYOUTS_BY_SERVER_TYPE.get(labelsOf(host)[SERVER_TYPE_LABEL] ?? '') ?? sign?.layout ?? UNLINKED,
    positionOf: ({ physicalId, card, chip }) => physicalId ?? card * dies + (chip ?? 0),
  };
}
