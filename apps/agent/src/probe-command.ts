import {
  type ChipEvent,
  chipKeyOf,
  type ChipReading,
  describeHolder,
  escapeForTerminal,
  type Logger,
  MusterError,
} from '@muster/model';
import { NO_VENDOR_FOUND } from '@muster/probes';
import { plain } from '@muster/service';
import { hostProbe, probeContextOf } from './host-probe.ts';
import type { ProbeFlags } from './options.ts';
import { readOnce } from './read-once.ts';
import { type Replay, replay } from './replay.ts';

const warn = (fields: object, message: string): void =>
  console.error(plain(['warning', message, ...Object.values(fields).map(String)].join(': ')));
export const WARNINGS_TO_STDERR: Logger = { info() {}, warn, error: warn };

const COLUMNS: Record<string, (chip: ChipReading) => string | number | null> = {
  ID: (chip) => chip.logicId,
  CARD: (chip) => chip.card,
  CHIP: (chip) => chip.chip,
  MODEL: (chip) => (chip.simulated ? `${chip.model} (simulated)` : chip.model),
  HEALTH: ({ reportedHealth, codes = [] }) => [reportedHealth, ...codes.map(({ code }) => code)].join(' '),
  NETWORK: ({ networkUp }) => (networkUp === null ? null : networkUp ? 'up' : 'down'),
  'TEMP °C': (chip) => chip.temperatureC,
  'POWER W': (chip) => chip.powerW,
  'USE %': (chip) => chip.utilizationPercent,
  'MEMORY MB': (chip) => (chip.memoryTotalMb === null ? null : `${chip.memoryUsedMb ?? '-'}/${chip.memoryTotalMb}`),
};

/** Prints one reading of this host, or of a captured one. */
export async function probeCommand(flags: ProbeFlags & { json?: boolean; replay?: string }): Promise<void> {
  const reading =
    flags.replay === undefined
      ? await readHost(flags)
      : await replay(flags.replay, WARNINGS_TO_STDERR, flags.probeTimeout);
  const text = flags.json
    ? JSON.stringify(reading, null, 2)
    : [tableOf(reading.chips), ...remarksOn(reading)].join('\n');
  console.log(escapeForTerminal(text));
  if (reading.error !== undefined) throw new MusterError('unavailable', plain(reading.error));
}

type Reading = Pick<Replay, 'chips'> & Partial<Replay>;

async function readHost(flags: ProbeFlags): Promise<Reading> {
  const probe = hostProbe(flags, probeContextOf(flags, WARNINGS_TO_STDERR));
  // Someone who asks for a reading wants to hear that the tool is missing, not that there are no chips.
  if (probe === null && flags.vendor === 'auto') throw new MusterError('unavailable', NO_VENDOR_FOUND);
  return { chips: probe === null ? [] : await readOnce(probe, flags.probeTimeout) };
}

function remarksOn({ chips, events = [], conditions = [], ports = [] }: Reading): string[] {
  const idOf = (event: ChipEvent): number | undefined =>
    chips.find((chip) => chipKeyOf(chip) === chipKeyOf(event))?.logicId;
  return [
    ...chips.flatMap(({ logicId, foreignHolders = [] }) =>
      foreignHolders.map((holder) => `chip ${logicId} is held by ${describeHolder(holder)}`),
    ),
    ...events.map((event) => `chip ${idOf(event)} had ${event.code}: ${event.text}`),
    ...conditions.map(({ name, severity, message }) => `${severity} ${name}: ${message}`),
    ...ports.map(({ name, state }) => `port ${name} is ${state}`),
  ].map(plain);
}

function tableOf(chips: ChipReading[]): string {
  const columns = Object.entries(COLUMNS).map(([title, cellOf]) => {
    const cells = [title, ...chips.map((chip) => String(cellOf(chip) ?? '-'))];
    const width = Math.max(...cells.map((cell) => cell.length));
    return cells.map((cell) => cell.padEnd(width));
  });
  const rows = Array.from({ length: chips.length + 1 }, (_, row) => columns.map((cells) => cells[row]));
  return rows.map((cells) => cells.join('  ').trimEnd()).join('\n');
}
