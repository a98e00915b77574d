// What `muster-agent doctor` says about Ascend chips' networks.
import type { ChipReading } from '@muster/model';
import type { Finding } from '../findings.ts';
import type { Tool } from '../machine.ts';
import type { ProbeContext } from '../probe.ts';
import { NIC_MAPPING } from './board.ts';
import { findHccnTool, parseLinkDowns } from './hccn.ts';
import { is950 } from './npu-smi.ts';

export async function examineAscendNetwork(
  { machine }: ProbeContext,
  chips: ChipReading[],
  signal: AbortSignal,
): Promise<Finding[]> {
  const tool = findHccnTool(machine);
  const warnings = tool === null ? ['hccn_tool was not found, so links are not watched'] : [];
  const warnOf = (what: string, isAffected: (chip: ChipReading) => boolean | undefined): void => {
    const some = chips.filter(isAffected);
    if (some.length > 0) warnings.push(`${what}: chip ${some.map(({ logicId }) => logicId).join(', ')}`);
  };
  warnOf('physical id unknown', ({ physicalId }) => physicalId === null);
  warnOf('no device IP, which a rank table needs', (chip) => !is950(chip) && chip.deviceIp === undefined);
  warnOf('board or UB addresses unknown, which a rank table needs', (chip) => is950(chip) && !chip.networkLayers);
  warnOf(
    `no address that leads off this host, so a rank table cannot span hosts; name RoCE adapters in ${NIC_MAPPING}`,
    (chip) => chip.networkLayers?.every(({ layer }) => layer === 0),
  );
  warnOf('network down', ({ networkUp }) => networkUp === false);
  if (tool !== null) warnings.push(...(await Promise.all(chips.map((chip) => flapsOf(tool, chip, signal)))).flat());
  if (warnings.length === 0) return [{ status: 'ok', text: 'every chip has an address, and no link is down' }];
  return warnings.map((text) => ({ status: 'warning', text }));
}

async function flapsOf(tool: Tool, chip: ChipReading, signal: AbortSignal): Promise<string[]> {
  if (chip.physicalId === null || is950(chip)) return [];
  const [output = ''] = await tool.runEach([`-i ${chip.physicalId} -link_stat -g`], signal);
  const downs = parseLinkDowns(output);
  return downs.length > 1 ? [`link went down ${downs.length} times, last on ${downs[0]}: chip ${chip.logicId}`] : [];
}
