// The calls of Ascend's libdcmi.so that Muster makes. Only the watcher's process ever loads this.
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import type Koffi from 'koffi';
import { meaningOf } from '../ascend/driver-error.ts';
import type { DcmiChip, DcmiFault } from './messages.ts';

const MOST_CARDS = 64;
const EVERY = -1;
/** A 4-byte type, padding, and the record as far as the end of its description. */
const EVENT_BYTES = 8 + 288;
const FAULT_EVENT = 0;
const NOT_SUPPORTED = -8255;
/** A chip that takes longer is listed without its answers. */
const CHIP_PATIENCE_MS = 1000;
const KINDS = ['recovered', 'raised', 'once'] as const;

type Call = (...args: unknown[]) => Promise<unknown>;

export class DcmiLibrary {
  readonly #koffi: typeof Koffi;
  readonly #library: ReturnType<typeof Koffi.load>;
  readonly #calls = new Map<string, Call>();
  /** The chips that have yet to answer. */
  readonly #asking = new Set<string>();
  /** The 950 has calls of its own, which know a chip by its logic id alone. */
  #is950 = false;

  /** Throws when the library is not installed. */
  constructor(koffi: typeof Koffi) {
    this.#koffi = koffi;
    this.#library = koffi.load('libdcmi.so');
  }

  async init(): Promise<void> {
    const status = await this.#call('dcmi_init()', []);
    this.#is950 = status === NOT_SUPPORTED;
    if (this.#is950) await this.#require('dcmiv2_init()');
    else check('dcmi_init()', status);
  }

  /** A process may do this once. */
  async subscribe(onFault: (fault: DcmiFault) => void): Promise<void> {
    const koffi = this.#koffi;
    // Passed by value. Its 48 bytes are all zero, which filters nothing.
    koffi.struct('dcmi_event_filter', { words: koffi.array('uint64_t', 6) });
    const handler = koffi.register(
      (event: unknown) => {
        const fault = faultOf(Buffer.from(koffi.decode(event, 'uint8_t', EVENT_BYTES) as Uint8Array));
        if (fault !== null) onFault(fault);
      },
      koffi.pointer(koffi.proto('void dcmi_handler(void *)')),
    );
    const filter = { words: new BigUint64Array(6) };
    await (this.#is950
      ? this.#require('dcmiv2_subscribe_fault_event(int, dcmi_event_filter, dcmi_handler *)', EVERY, filter, handler)
      : this.#require(
          'dcmi_subscribe_fault_event(int, int, dcmi_event_filter, dcmi_handler *)',
          EVERY,
          EVERY,
          filter,
          handler,
        ));
  }

  async listChips(): Promise<DcmiChip[]> {
    const [count, cards] = [new Int32Array(1), new Int32Array(MOST_CARDS)];
    await (this.#is950
      ? this.#require('dcmiv2_get_device_list(_Out_ int *, _Out_ int *, int)', cards, count, MOST_CARDS)
      : this.#require('dcmi_get_card_list(_Out_ int *, _Out_ int *, int)', count, cards, MOST_CARDS));
    const chips: DcmiChip[] = [];
    // A card whose board does not answer is listed as -1.
    for (const card of cards.subarray(0, count[0]).filter((id) => id >= 0)) {
      for (const chip of await this.#chipsOn(card)) chips.push(await this.#describeInTime(card, chip));
    }
    return chips;
  }

  async #chipsOn(card: number): Promise<(number | null)[]> {
    if (this.#is950) return [null];
    const length = await this.#output('dcmi_get_device_num_in_card(int, _Out_ uint32_t *)', (out) => [card, out]);
    return Array.from({ length: length ?? 0 }, (_, chip) => chip);
  }

  /** A chip that hangs must not end the others' events. It is not asked again until it has answered. */
  async #describeInTime(card: number, chip: number | null): Promise<DcmiChip> {
    const key = `${card}/${chip}`;
    const silent = { card, chip, logicId: null, physicalId: null, health: null };
    if (this.#asking.has(key)) return silent;
    const answer = chip === null ? this.#describe950(card) : this.#describe(card, chip);
    this.#asking.add(key);
    return Promise.race([answer.finally(() => this.#asking.delete(key)), setTimeout(CHIP_PATIENCE_MS, silent)]);
  }

  async #describe950(id: number): Promise<DcmiChip> {
    const physicalId = await this.#output('dcmiv2_get_chip_phy_id_by_dev_id(int, _Out_ uint32_t *)', (out) => [
      id,
      out,
    ]);
    const health = await this.#output('dcmiv2_get_device_health(int, _Out_ uint32_t *)', (out) => [id, out]);
    return { card: id, chip: null, logicId: id, physicalId, health };
  }

  async #describe(card: number, chip: number): Promise<DcmiChip> {
    const logicId = await this.#output('dcmi_get_device_logic_id(_Out_ uint32_t *, int, int)', (out) => [
      out,
      card,
      chip,
    ]);
    const physicalId =
      logicId === null
        ? null
        : await this.#output('dcmi_get_device_phyid_from_logicid(uint32_t, _Out_ uint32_t *)', (out) => [logicId, out]);
    const health = await this.#output('dcmi_get_device_health(int, int, _Out_ uint32_t *)', (out) => [card, chip, out]);
    return { card, chip, logicId, physicalId, health };
  }

  /** The number that a call writes through its pointer; null when it fails. */
  async #output(prototype: string, argsOf: (out: Uint32Array) => unknown[]): Promise<number | null> {
    const out = new Uint32Array(1);
    return (await this.#call(prototype, argsOf(out))) === 0 ? (out[0] ?? null) : null;
  }

  async #require(prototype: string, ...args: unknown[]): Promise<void> {
    check(prototype, await this.#call(prototype, args));
  }

  /** On another thread: events are delivered on this one, and the library may hold a lock until they are. */
  #call(prototype: string, args: unknown[]): Promise<unknown> {
    const call = this.#calls.get(prototype) ?? (promisify(this.#library.func(`int ${prototype}`).async) as Call);
    this.#calls.set(prototype, call);
    return call(...args);
  }
}

function check(prototype: string, status: unknown): void {
  if (status !== 0) throw new Error(`${prototype.split('(')[0]} failed with ${meaningOf(String(status))}`);
}

function faultOf(event: Buffer): DcmiFault | null {
  const record = event.subarray(8);
  const kind = KINDS[record.readUInt8(11)];
  if (event.readUInt32LE(0) !== FAULT_EVENT || kind === undefined) return null;
  const [text = ''] = record.toString('utf8', 32).split('\0');
  const code = record.readUInt32LE(0).toString(16);
  return { kind, code, logicId: record.readUInt16LE(4), severity: record.readUInt8(10), text };
}
