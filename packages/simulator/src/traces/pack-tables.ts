// The host and pod lists of Alibaba's 2023 GPU trace.
import { limits, WHOLE_CHIP } from '@muster/model';
import { readTable } from './csv.ts';

/** Far past any machine, and small enough to be written without an exponent. */
const MOST = 1e12;
const MODEL_CHARACTERS = 64;

export interface TraceHost {
  readonly name: string;
  readonly milliCpu: number;
  readonly memoryMiB: number;
  readonly chips: number;
  readonly model: string;
}

export interface TracePod {
  readonly name: string;
  readonly milliCpu: number;
  readonly memoryMiB: number;
  readonly chips: number;
  /** Thousandths of each chip. */
  readonly chipShare: number;
  /** Empty for any. */
  readonly models: readonly string[];
}

export function readHosts(file: string, bytes: Buffer): TraceHost[] {
  const names = new Set<string>();
  return readTable(file, bytes, ['sn', 'cpu_milli', 'memory_mib', 'gpu', 'model']).map((row) => {
    const name = row.text('sn');
    if (names.has(name)) row.refuse(`host ${name} is listed twice`);
    names.add(name);
    const chips = row.wholeNumber('gpu', limits.chipsPerHost);
    return {
      name,
      milliCpu: row.wholeNumber('cpu_milli', MOST),
      memoryMiB: row.wholeNumber('memory_mib', MOST),
      chips,
      model: chips > 0 ? row.text('model') : '',
    };
  });
}

export function readPods(file: string, bytes: Buffer): TracePod[] {
  return readTable(file, bytes, ['name', 'cpu_milli', 'memory_mib', 'num_gpu', 'gpu_milli']).map((row) => {
    const chips = row.wholeNumber('num_gpu', limits.chipsPerHost);
    const chipShare = chips > 0 ? row.wholeNumber('gpu_milli', WHOLE_CHIP) : 0;
    if (chips > 0 && chipShare === 0) row.refuse('gpu_milli must be above 0 unless num_gpu is 0');
    if (chips > 1 && chipShare < WHOLE_CHIP) row.refuse(`gpu_milli must be ${WHOLE_CHIP} when num_gpu is above 1`);
    const named = row.optional('gpu_spec').split('|');
    const models = [...new Set(named.map((model) => model.trim()))].filter(Boolean);
    if (models.length > 64 || models.some(({ length }) => length > MODEL_CHARACTERS)) {
      row.refuse(`gpu_spec takes up to 64 models of up to ${MODEL_CHARACTERS} characters`);
    }
    return {
      name: row.text('name'),
      milliCpu: row.wholeNumber('cpu_milli', MOST),
      memoryMiB: row.wholeNumber('memory_mib', MOST),
      chips,
      chipShare,
      models,
    };
  });
}
