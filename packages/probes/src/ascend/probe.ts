import { randomUUID } from 'node:crypto';
import { type ChipEvent, type ChipFacts, type ChipReading, limits, messageOf } from '@muster/model';
import type { DcmiChip, DcmiFault } from '../dcmi/messages.ts';
import { superviseDcmi } from '../dcmi/supervise.ts';
import { excerpt } from '../excerpt.ts';
import type { News, Probe, ProbeContext } from '../probe.ts';
import { SideQuery } from '../side-query.ts';
import { errorOutputOf, type ToolResult } from '../tool.ts';
import { ChipCodes } from './chip-codes.ts';
import { parseEcc, parseSuperPod } from './details.ts';
import { driverErrorIn } from './driver-error.ts';
import { isLost, type ListedChip, parseInfo } from './info.ts';
import { inferPhysicalIds, logicIdsOf } from './mapping.ts';
import { Network } from './network.ts';
import { keyOf, npuSmi } from './npu-smi.ts';
import { parseSharing, sharingCall } from './sharing.ts';

const DETAILS_EVERY_MS = 300_000;
/** The names that the A3 generation goes by. */
const SUPER_POD_MODEL = /^Ascend910(_93\w*)?$/;

type NumberedChip = ListedChip & Pick<ChipFacts, 'logicId'>;

/** Reads Ascend chips with one `npu-smi info` per round. All else is asked on the side, and arrives as news. */
export class AscendProbe implements Probe {
  readonly #context: ProbeContext;
  readonly #dcmiCommand: string[] | undefined;
  readonly #network: Network;
  readonly #detailsQuery: SideQuery;
  readonly #codes = new Map<string, ChipCodes>();
  readonly #ecc = new Map<string, ChipFacts['ecc']>();
  readonly #superPods = new Map<string, ChipFacts['superPod']>();
  readonly #deviceShare = new Map<number, boolean | undefined>();
  #chips: NumberedChip[] | null = null;
  #mappedChipSet: string | null = null;
  #logicIds: number[] | null = null;
  #inferredPhysicalIds = new Map<string, number | undefined>();
  #dcmiChips = new Map<string, DcmiChip>();
  #events: ChipEvent[] = [];
  #onNews: ((news: News) => void) | undefined;

  /** `dcmiCommand` starts a process that calls `watchDcmi`. Without one, the probe only polls. */
  constructor(context: ProbeContext, dcmiCommand?: string[]) {
    this.#context = context;
    this.#dcmiCommand = dcmiCommand;
    this.#network = new Network(context, this.#amend);
    this.#detailsQuery = new SideQuery(context, {
      what: "the chips' ECC counts, super-pod ids and sharing mode",
      everyMs: DETAILS_EVERY_MS,
      run: (signal) => this.#readDetails(signal),
      onEnd: this.#amend,
    });
  }

  async read(signal: AbortSignal): Promise<ChipReading[]> {
    const beganAtMs = this.#context.clock.now();
    const chips = await this.#number(chipsOf(await npuSmi(this.#context).runOften(['info'], signal)), signal);
    this.#chips = chips;
    for (const chip of chips) this.#codesOf(chip).observe(chip.reportedHealth, beganAtMs);
    this.#network.follow(chips.flatMap((chip) => this.#physicalIdOf(chip) ?? []));
    for (const query of this.#routineQueries()) query.runIfDue();
    return chips.map((chip) => this.#readingOf(chip));
  }

  subscribe(onChange: () => void, onNews: (news: News) => void): () => void {
    this.#onNews = onNews;
    const stopDcmi =
      this.#dcmiCommand &&
      superviseDcmi(this.#context, this.#dcmiCommand, {
        onChips: (chips) => {
          this.#dcmiChips = new Map(chips.map((chip) => [keyOf(chip), chip]));
          onChange();
        },
        onFault: (fault) => {
          this.#noteFault(fault);
          // After the news has left: starting a tool takes milliseconds.
          this.#context.clock.after(0, onChange);
        },
      });
    return () => {
      this.#onNews = undefined;
      stopDcmi?.();
      for (const query of this.#queries()) query.abort();
    };
  }

  async settle(): Promise<void> {
    await Promise.all(this.#queries().map((query) => query.settle()));
  }

  readonly #amend = (): void => {
    if (this.#chips !== null) this.#onNews?.({ chips: this.#chips.map((chip) => this.#readingOf(chip)) });
  };

  async #number(listed: ListedChip[], signal: AbortSignal): Promise<NumberedChip[]> {
    const chipSet = listed.map((chip) => `${keyOf(chip)}:${isLost(chip)}`).join();
    const changed = chipSet !== this.#mappedChipSet;
    if (changed) {
      const { stdout, stderr, failure } = await npuSmi(this.#context).run(['info', '-m'], signal);
      this.#logicIds = failure ? null : logicIdsOf(listed, stdout);
      // A driver error may pass, and must not fix guessed ids for the life of the agent.
      this.#mappedChipSet = !this.#logicIds && driverErrorIn(stdout + stderr) ? null : chipSet;
    }
    const chips = listed.map((chip, position) => ({ ...chip, logicId: this.#logicIds?.[position] ?? position }));
    if (changed) {
      // A chip's physical id never changes, and a dropped card is what spoils the inference.
      const known = new Map(this.#chips?.map((chip) => [keyOf(chip), this.#physicalIdOf(chip)]));
      const inferred = inferPhysicalIds(chips, this.#context.machine);
      this.#inferredPhysicalIds = new Map(
        chips.map((chip) => [keyOf(chip), known.get(keyOf(chip)) ?? inferred[chip.logicId]]),
      );
    }
    return chips;
  }

  #physicalIdOf(chip: NumberedChip): number | null {
    const key = keyOf(chip);
    return chip.physicalId ?? this.#dcmiChips.get(key)?.physicalId ?? this.#inferredPhysicalIds.get(key) ?? null;
  }

  #readingOf(chip: NumberedChip): ChipReading {
    const physicalId = this.#physicalIdOf(chip);
    return {
      vendor: 'ascend',
      ...chip,
      physicalId,
      ...this.#network.factsOf(physicalId),
      ...this.#codesOf(chip).facts,
      ecc: this.#ecc.get(keyOf(chip)),
      superPod: this.#superPods.get(keyOf(chip)),
      deviceShare: this.#deviceShare.get(chip.card),
      simulated: false,
    };
  }

  #noteFault({ logicId, kind, ...fault }: DcmiFault): void {
    const place = [...this.#dcmiChips.values(), ...(this.#chips ?? [])].find((chip) => chip.logicId === logicId);
    if (place === undefined) return this.#context.logger.warn({ logicId, ...fault }, 'a fault names no known chip');
    if (kind === 'once') {
      const { card, chip } = this.#chips?.find((each) => keyOf(each) === keyOf(place)) ?? place;
      const event: ChipEvent = { ...fault, id: randomUUID(), vendor: 'ascend', card, chip };
      this.#events = [...this.#events, event].slice(-limits.chipEvents);
      return this.#onNews?.({ events: this.#events });
    }
    if (kind === 'raised') this.#codesOf(place).raise(fault);
    else this.#codesOf(place).recover(fault.code);
    this.#amend();
  }

  #codesOf(place: Pick<ChipFacts, 'card' | 'chip'>): ChipCodes {
    const codes = this.#codes.get(keyOf(place)) ?? new ChipCodes(this.#context, place, this.#amend);
    this.#codes.set(keyOf(place), codes);
    return codes;
  }

  async #readDetails(signal: AbortSignal): Promise<void> {
    const chips = (this.#chips ?? []).filter((chip) => !isLost(chip));
    const unplaced = chips.filter((chip) => SUPER_POD_MODEL.test(chip.model) && !this.#superPods.has(keyOf(chip)));
    const placeCalls = unplaced.map(({ card, chip }) => `info -t spod-info -i ${card} -c ${chip ?? 0}`);
    const places = await npuSmi(this.#context).runEach(placeCalls, signal);
    for (const [index, chip] of unplaced.entries()) {
      const superPod = parseSuperPod(places[index] ?? '');
      if (superPod !== null) this.#superPods.set(keyOf(chip), superPod);
    }
    // A rank table waits for these, and not for the counts.
    this.#amend();

    const cards = [...new Set(chips.map(({ card }) => card))];
    const eccCalls = cards.map((card) => `info -t ecc -i ${card}`);
    const counts = await npuSmi(this.#context).runEach(eccCalls, signal);
    for (const [index, card] of cards.entries()) {
      for (const [chip, ecc] of parseEcc(counts[index] ?? '')) this.#ecc.set(keyOf({ card, chip }), ecc);
    }

    const modes = await npuSmi(this.#context).runEach(cards.map(sharingCall), signal);
    for (const [index, card] of cards.entries())
      this.#deviceShare.set(card, parseSharing(modes[index] ?? '', chips.filter((chip) => chip.card === card).length));
  }

  #routineQueries(): SideQuery[] {
    return [this.#network.addresses, this.#network.links, this.#detailsQuery];
  }

  #queries(): SideQuery[] {
    return [...this.#routineQueries(), ...[...this.#codes.values()].map(({ query }) => query)];
  }
}

function chipsOf(result: ToolResult): ListedChip[] {
  const { stdout, stderr, failure } = result;
  const driverError = (): string | null => driverErrorIn(`${stdout}\n${stderr}`);
  if (failure) throw new Error(`npu-smi info ${failure}: ${driverError() ?? errorOutputOf(result)}`);
  try {
    return parseInfo(stdout);
  } catch (error) {
    const aside = stderr.trim() ? `; on standard error: ${excerpt(stderr)}` : '';
    throw new Error(`npu-smi info gave no reading: ${driverError() ?? messageOf(error) + aside}`, { cause: error });
  }
}
