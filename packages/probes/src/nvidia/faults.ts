// The faults that a GPU's cells show. NVIDIA numbers none of these, so each has a name.
import type { ChipCode, ChipReading } from '@muster/model';
import { BASIC_FIELDS, type Field } from './fields.ts';
import { isPhrase, type Sighting } from './query.ts';
import { severityOfAction } from './xid.ts';

/** The health word that goes with each. */
const WORDS = {
  GPU_NEEDS_REBOOT: 'Critical',
  GPU_NEEDS_RESET: 'Critical',
  ROW_REMAP_FAILED: 'Critical',
  ROW_REMAP_PENDING: 'Alarm',
  PAGE_RETIREMENT_PENDING: 'Alarm',
  GPU_NEEDS_RECOVERY: 'Alarm',
  GPU_UNREADABLE: 'Alarm',
  MIG_ENABLED: 'Alarm',
  FABRIC_MANAGER_DOWN: 'Alarm',
  FABRIC_NOT_READY: 'Alarm',
  HW_SLOWDOWN: 'Warning',
} as const;
const GRAVEST_FIRST = ['Critical', 'Alarm', 'Warning'];
const CODE_OF_ACTION = [null, 'GPU_NEEDS_RECOVERY', 'GPU_NEEDS_RESET', 'GPU_NEEDS_REBOOT'] as const;
const NEEDS_RESET = /GPU requires reset/i;
/** What a working GPU says of a field that it lacks, or that this user may not read. */
const LACKS = /N\/A|Not Supported|Permission|Function Not Found|deprecated/i;
/** A virtual GPU such as `A100D-2-20C` is one MIG instance, which its guest uses whole. */
const MIG_BACKED_VGPU = /-\d+-\d+[A-Z]{1,3}$/;

export interface Fault {
  code: keyof typeof WORDS;
  /** Left out where the code says all. */
  text?: string;
}

export function healthOf(gpu: Sighting, others: Fault[]): Pick<ChipReading, 'reportedHealth' | 'codes'> {
  if (gpu.trouble?.isLost || says(gpu, /GPU is lost/i)) return { reportedHealth: 'UNKNOWN' };
  const faults = [...[recoveryOf, unreadableOf, memoryOf, migOf, fabricOf].flatMap((find) => find(gpu)), ...others];
  const word = GRAVEST_FIRST.find((each) => faults.some(({ code }) => WORDS[code] === each));
  const codes = faults.map(({ code, text }): ChipCode => ({ code, severity: null, text: text?.slice(0, 256) }));
  return word === undefined ? { reportedHealth: 'OK' } : { reportedHealth: word, codes };
}

function says({ cells, trouble }: Sighting, phrase: RegExp): boolean {
  return [...Object.values(cells), trouble?.text].some((text = '') => phrase.test(text));
}

function valueOf({ cells }: Sighting, field: Field): string | undefined {
  return isPhrase(cells[field] ?? '') ? undefined : cells[field];
}

function recoveryOf(gpu: Sighting): Fault[] {
  const action = valueOf(gpu, 'gpu_recovery_action') ?? 'None';
  const severity = severityOfAction(action);
  if (severity < 2 && says(gpu, NEEDS_RESET)) return [{ code: 'GPU_NEEDS_RESET' }];
  const code = CODE_OF_ACTION[severity];
  return code === null ? [] : [{ code, text: `the driver's recovery action is ${action}` }];
}

/** Working boards fail to give one sensor or another, so one such cell is no fault. */
function unreadableOf(gpu: Sighting): Fault[] {
  if (says(gpu, NEEDS_RESET)) return [];
  if (gpu.trouble) return [{ code: 'GPU_UNREADABLE', text: gpu.trouble.text }];
  const cells = BASIC_FIELDS.flatMap((field) => gpu.cells[field] ?? []);
  const errors = cells.filter((cell) => isPhrase(cell) && !LACKS.test(cell));
  if (errors.length < 2) return [];
  return [{ code: 'GPU_UNREADABLE', text: `nvidia-smi gives ${errors[0] || 'nothing'} for several of its values` }];
}

function memoryOf({ cells }: Sighting): Fault[] {
  const isSet = (field: Field): boolean => /^(Yes|1)$/i.test(cells[field] ?? '');
  if (isSet('remapped_rows.failure')) return [{ code: 'ROW_REMAP_FAILED' }];
  if (isSet('remapped_rows.pending')) return [{ code: 'ROW_REMAP_PENDING' }];
  return isSet('retired_pages.pending') ? [{ code: 'PAGE_RETIREMENT_PENDING' }] : [];
}

function migOf({ cells, name = '' }: Sighting): Fault[] {
  return cells['mig.mode.current'] === 'Enabled' && !MIG_BACKED_VGPU.test(name) ? [{ code: 'MIG_ENABLED' }] : [];
}

/** A GPU that is on no fabric has no state. The status means something only once the state is `Completed`. */
function fabricOf(gpu: Sighting): Fault[] {
  const state = valueOf(gpu, 'fabric.state') ?? '';
  const status = gpu.cells['fabric.status'] || 'N/A';
  if (/Not Started|In Progress/i.test(state)) {
    return [{ code: 'FABRIC_NOT_READY', text: `its NVLink fabric state is ${state}; check Fabric Manager` }];
  }
  const hasFailed = /^Complete/i.test(state) && !LACKS.test(status) && !/Success|^\[Unknown Error/i.test(status);
  if (!hasFailed || NEEDS_RESET.test(status)) return [];
  return [{ code: 'FABRIC_NOT_READY', text: `it failed to join the NVLink fabric: ${status}; check Fabric Manager` }];
}
