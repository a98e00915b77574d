/** A row is of no use without these, which every driver has. */
const IDENTITY = ['index', 'uuid', 'name', 'pci.bus_id'] as const;
/** A working GPU answers each of these with a value or `[N/A]`. */
export const BASIC_FIELDS = [
  ...IDENTITY,
  'temperature.gpu',
  'power.draw',
  'utilization.gpu',
  'memory.used',
  'memory.total',
  'ecc.errors.uncorrected.volatile.total',
] as const;
const FIELDS = [
  ...BASIC_FIELDS,
  'remapped_rows.pending',
  'remapped_rows.failure',
  'gpu_recovery_action',
  'mig.mode.current',
  'clocks_event_reasons.hw_thermal_slowdown',
  'clocks_event_reasons.hw_power_brake_slowdown',
  'clocks_event_reasons.hw_slowdown',
  'fabric.state',
  'fabric.status',
  'retired_pages.pending',
] as const;
export type Field = (typeof FIELDS)[number];

export const CSV = '--format=csv,noheader,nounits';

/** The fields that this driver knows. One that it does not know fails the whole query, and is named. */
export class Fields {
  readonly #spellings = new Map<Field, string>(FIELDS.map((field) => [field, field]));

  get asked(): Field[] {
    return [...this.#spellings.keys()];
  }

  get query(): string[] {
    return [`--query-gpu=${[...this.#spellings.values()].join(',')}`, CSV];
  }

  /** Whether `output` refuses a field, which is from now on left out, or asked for by its older name. */
  learnFrom(output: string): boolean {
    const [, refused] = /Field "?([\w.]+)"? is not a valid field/i.exec(output) ?? [];
    const [field, spelling] = [...this.#spellings].slice(IDENTITY.length).find(([, each]) => each === refused) ?? [];
    if (field === undefined || spelling === undefined) return false;
    const older = spelling.replace('clocks_event_reasons', 'clocks_throttle_reasons');
    if (older === spelling) this.#spellings.delete(field);
    else this.#spellings.set(field, older);
    return true;
  }
}
