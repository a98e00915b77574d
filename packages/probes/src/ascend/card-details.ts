import type { ChipFacts } from '@muster/model';
import type { ProbeContext } from '../probe.ts';
import { SideQuery } from '../side-query.ts';
import { parseEcc } from './details.ts';
import { npuSmi } from './npu-smi.ts';
import { parseSharing, sharingCall } from './sharing.ts';

export const DETAILS_EVERY_MS = 300_000;

/** What npu-smi tells for a whole card at once. */
export class CardDetails {
  readonly query: SideQuery;
  /** How many of its chips work. */
  chips = 1;
  readonly #ecc = new Map<number, ChipFacts['ecc']>();
  #deviceShare: boolean | undefined;

  constructor(context: ProbeContext, card: number, onEnd: () => void) {
    const run = async (signal: AbortSignal): Promise<void> => {
      const [counts = '', mode = ''] = await npuSmi(context).runEach(
        [`info -t ecc -i ${card}`, sharingCall(card)],
        signal,
      );
      for (const [chip, ecc] of parseEcc(counts)) this.#ecc.set(chip, ecc);
      this.#deviceShare = parseSharing(mode, this.chips);
    };
    const what = `the ECC counts and sharing mode of card ${card}`;
    this.query = new SideQuery(context, { what, everyMs: DETAILS_EVERY_MS, run, onEnd });
  }

  factsOf(chip: number | null): Pick<ChipFacts, 'ecc' | 'deviceShare'> {
    return { ecc: this.#ecc.get(chip ?? 0), deviceShare: this.#deviceShare };
  }
}
