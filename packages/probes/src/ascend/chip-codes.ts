import { type ChipCode, type ChipReading, limits } from '@muster/model';
import type { ProbeContext } from '../probe.ts';
import { SideQuery } from '../side-query.ts';
import { parseHealth } from './details.ts';
import { isLost } from './info.ts';
import { detailCall, nameOf, npuSmi } from './npu-smi.ts';

/** Polls lag behind events and never show some faults, such as a link's. It is longer than a link may be down unpunished. */
const UNCONFIRMED_KEPT_MS = 30_000;

interface Raised {
  fault: ChipCode;
  atMs: number;
  /** A poll has shown it too, so a poll can tell when it is gone. */
  confirmed: boolean;
}

/** One chip's fault codes, from polls while it is not OK and from the driver's events. */
export class ChipCodes {
  readonly query: SideQuery;
  readonly #context: ProbeContext;
  readonly #raised = new Map<string, Raised>();
  #polled: ChipCode[] = [];
  #word = 'OK';
  /** The words for which the codes were last read, and last asked for. */
  #readFor: string | null = 'OK';
  #askedFor = 'OK';

  constructor(context: ProbeContext, { card, chip }: Pick<ChipReading, 'card' | 'chip'>, onEnd: () => void) {
    this.#context = context;
    const args = detailCall('health', { card, chip }).split(' ');
    const what = `the fault codes of ${nameOf({ card, chip })}`;
    this.query = new SideQuery(context, { what, everyMs: 0, run: (signal) => this.#poll(args, signal), onEnd });
  }

  get facts(): Pick<ChipReading, 'codes' | 'codesIncomplete' | 'awaitingCodes'> {
    const known = [...this.#polled, ...[...this.#raised.values()].map(({ fault }) => fault)];
    const codes = [...new Map(known.map((fault) => [fault.code, fault])).values()];
    const incomplete =
      this.#readFor !== this.#word || isLost({ reportedHealth: this.#word }) || codes.length > limits.codesPerChip;
    return {
      codes: codes.slice(0, limits.codesPerChip),
      ...(incomplete && { codesIncomplete: true }),
      ...(this.#askedFor !== this.#word && { awaitingCodes: true }),
    };
  }

  /** Takes the health word of a reading that began at `beganAtMs`. */
  observe(word: string, beganAtMs: number): void {
    this.#word = word;
    if (!isWell(word)) return void this.query.runIfDue();
    this.#readFor = this.#askedFor = word;
    this.#accept([], beganAtMs);
  }

  raise(fault: ChipCode): void {
    this.#raised.set(fault.code, { fault, atMs: this.#context.clock.now(), confirmed: false });
  }

  /** A code that polls show stays until they stop, since the word that it explains does too. */
  recover(code: string): void {
    this.#raised.delete(code);
  }

  async #poll(args: string[], signal: AbortSignal): Promise<void> {
    const word = this.#word;
    const beganAtMs = this.#context.clock.now();
    try {
      const { stdout, stderr } = await npuSmi(this.#context).run(args, signal);
      const detail = parseHealth(`${stdout}\n${stderr}`);
      // A chip that has recovered meanwhile is the next reading's to report, word and codes at once.
      if (isWell(this.#word) || isWell(detail.word)) return;
      this.#readFor = detail.word;
      this.#accept(detail.codes, beganAtMs);
    } finally {
      if (!isWell(this.#word)) this.#askedFor = word;
    }
  }

  #accept(codes: ChipCode[], beganAtMs: number): void {
    this.#polled = codes;
    for (const [code, raised] of this.#raised) {
      const erasableFromMs = raised.atMs + (raised.confirmed ? 0 : UNCONFIRMED_KEPT_MS);
      if (codes.some((each) => each.code === code)) raised.confirmed = true;
      else if (beganAtMs > erasableFromMs) this.#raised.delete(code);
    }
  }
}

function isWell(word: string | null): boolean {
  return word?.toUpperCase() === 'OK';
}
