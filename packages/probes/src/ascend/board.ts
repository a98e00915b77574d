// What kind of machine an Ascend 950 is in, and which of the host's adapters it uses.
import { isIPv4 } from 'node:net';
import { parseJson } from '@muster/model';
import * as z from 'zod';
import { excerpt } from '../excerpt.ts';
import type { Machine } from '../machine.ts';
import { fieldsOf, isKnownId } from './details.ts';
import { addressOf } from './hccn.ts';

export interface Board {
  mainBoardId: number;
  /** A rack of a SuperPoD, as against a server. */
  isRack: boolean;
  superPodId: number | null;
  chipsPerHost: number;
}

/** Where MindCluster's device plugin looks for it too. */
export const NIC_MAPPING = '/user/mindx-dl/npu/npu-nic-mapping.json';
const nicMappingSchema = z.object({
  npuNics: z.array(z.object({ npuId: z.int(), nicNames: z.array(z.string().regex(/^\w[\w.@:-]*$/)) })),
});

const CHIPS_BY_MAIN_BOARD = new Map([
  [0x44, 16],
  [0x46, 4],
  [0x48, 4],
]);
const RACK_TYPES = [1, 2];
/** Servers of 16 and 32 chips, which have an id but join no others. */
const LONE_TYPES = [3, 4];

/** Reads `-t board` and `-t spod-info`. A card answers the latter with "does not support". */
export function parseBoard(board: string, superPod: string): Board {
  const failed = [board, superPod].find((output) => /^Failed to|\bret is -/m.test(output));
  if (failed !== undefined) throw new Error(`npu-smi printed ${excerpt(failed)}`);
  const fields = new Map(fieldsOf(`${board}\n${superPod}`));
  const numberOf = (key: string): number => parseInt(fields.get(key) ?? '');
  const [mainBoardId, type, id] = [numberOf('main board id'), numberOf('super pod type'), numberOf('super pod id')];
  const isRack = RACK_TYPES.includes(type);
  const joinsOthers = isRack || (!LONE_TYPES.includes(type) && isKnownId(numberOf('super pod size')));
  return {
    mainBoardId,
    isRack,
    superPodId: joinsOthers && isKnownId(id) ? id : null,
    chipsPerHost: CHIPS_BY_MAIN_BOARD.get(mainBoardId) ?? 8,
  };
}

/** The address of the first adapter that the site's mapping gives to the chip in this slot, and that has one. */
export async function roceAddressOf(machine: Machine, slot: number, signal: AbortSignal): Promise<string | null> {
  const text = machine.text(NIC_MAPPING);
  if (text === null) return null;
  const mapping = nicMappingSchema.safeParse(parseJson(text)).data;
  if (!mapping) throw new Error(`${NIC_MAPPING} is not a list of npuNics, each with npuId and nicNames`);
  const ip = machine.tool('ip', ['/usr/sbin', '/sbin']);
  if (ip === null) throw new Error(`the adapters in ${NIC_MAPPING} cannot be read without the program ip`);
  const names = mapping.npuNics.find(({ npuId }) => npuId === slot)?.nicNames ?? [];
  const calls = names.map((name) => `-o addr show dev ${name} scope global`);
  for (const output of await ip.runEach(calls, signal)) {
    const addresses = [...output.matchAll(/ inet6? ([^\s/]+)/g)].flatMap(([, address]) => addressOf(address) ?? []);
    if (addresses.length > 0) return addresses.find(isIPv4) ?? addresses[0] ?? null;
  }
  return null;
}
