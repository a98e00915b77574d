import { randomUUID } from 'node:crypto';
import { type ChipEvent, type ChipReading, limits } from '@muster/model';
import type { DcmiChip, DcmiFault } from '../dcmi/messages.ts';
import { superviseDcmi } from '../dcmi/supervise.ts';
import type { News, Probe, ProbeContext } from '../probe.ts';
import type { SideQuery } from '../side-query.ts';
import { CardDetails } from './card-details.ts';
import { ChipCodes } from './chip-codes.ts';
import { isLost } from './info.ts';
import { Inventory, type NumberedChip } from './inventory.ts';
import { Network } from './network.ts';
import { keyOf, type Place } from './npu-smi.ts';
import { PORT_EVENTS } from './ub-ports.ts';

/** Reads Ascend chips with one `npu-smi info` per round. All else is asked on the side, and arrives as news. */
export class AscendProbe implements Probe {
  readonly #context: ProbeContext;
  readonly #dcmiCommand: string[] | undefined;
  readonly #inventory: Inventory;
  readonly #network: Network;
  readonly #codes = new Map<string, ChipCodes>();
  readonly #cards = new Map<number, CardDetails>();
  #dcmiChips = new Map<string, DcmiChip>();
  #events: ChipEvent[] = [];
  #onNews: ((news: News) => void) | undefined;

  /** `dcmiCommand` starts a process that calls `watchDcmi`. Without one, the probe only polls. */
  constructor(context: ProbeContext, dcmiCommand?: string[]) {
    this.#context = context;
    this.#dcmiCommand = dcmiCommand;
    this.#inventory = new Inventory(context);
    this.#network = new Network(context, this.#amend);
  }

  async read(signal: AbortSignal): Promise<ChipReading[]> {
    const beganAtMs = this.#context.clock.now();
    const chips = await this.#inventory.read(signal);
    for (const chip of chips) this.#codesOf(chip).observe(chip.reportedHealth, beganAtMs);
    this.#network.follow(chips.map((chip) => this.#withPhysicalId(chip)));
    const working = chips.filter((chip) => !isLost(chip));
    for (const card of new Set(working.map((chip) => chip.card))) {
      const details = this.#detailsOf(card);
      details.chips = working.filter((chip) => chip.card === card).length;
      details.query.runIfDue();
    }
    return this.#readings();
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
    if (this.#inventory.chips.length > 0) this.#onNews?.({ chips: this.#readings() });
  };

  #withPhysicalId({ inferredPhysicalId, ...chip }: NumberedChip): Omit<NumberedChip, 'inferredPhysicalId'> {
    return {
      ...chip,
      physicalId: chip.physicalId ?? this.#dcmiChips.get(keyOf(chip))?.physicalId ?? inferredPhysicalId,
    };
  }

  #readings(): ChipReading[] {
    this.#network.observe((chip) => this.#codesOf(chip).facts.codes ?? []);
    return this.#inventory.chips.map((numbered) => {
      const chip = this.#withPhysicalId(numbered);
      const { codes: portCodes = [], ...network } = this.#network.factsOf(chip);
      const { codes = [], ...codeFacts } = this.#codesOf(chip).facts;
      return {
        vendor: 'ascend',
        ...chip,
        ...network,
        codes: [...codes, ...portCodes].slice(0, limits.codesPerChip),
        ...codeFacts,
        ...this.#detailsOf(chip.card).factsOf(chip.chip),
        simulated: false,
      };
    });
  }

  #noteFault({ logicId, kind, ...fault }: DcmiFault): void {
    const { chips } = this.#inventory;
    const place = [...this.#dcmiChips.values(), ...chips].find((chip) => chip.logicId === logicId);
    if (place === undefined) return this.#context.logger.warn({ logicId, ...fault }, 'a fault names no known chip');
    if (PORT_EVENTS.includes(fault.code)) this.#context.clock.after(0, this.#network.countPortsNow);
    if (kind === 'once') {
      const { card, chip } = chips.find((each) => keyOf(each) === keyOf(place)) ?? place;
      const event: ChipEvent = { ...fault, id: randomUUID(), vendor: 'ascend', card, chip };
      this.#events = [...this.#events, event].slice(-limits.chipEvents);
      return this.#onNews?.({ events: this.#events });
    }
    if (kind === 'raised') this.#codesOf(place).raise(fault);
    else this.#codesOf(place).recover(fault.code);
    this.#amend();
  }

  #codesOf(place: Place): ChipCodes {
    const codes = this.#codes.get(keyOf(place)) ?? new ChipCodes(this.#context, place, this.#amend);
    this.#codes.set(keyOf(place), codes);
    return codes;
  }

  #detailsOf(card: number): CardDetails {
    const details = this.#cards.get(card) ?? new CardDetails(this.#context, card, this.#amend);
    this.#cards.set(card, details);
    return details;
  }

  #queries(): SideQuery[] {
    const own = [...this.#codes.values(), ...this.#cards.values()].map(({ query }) => query);
    return [this.#inventory.mappingQuery, ...this.#network.queries, ...own];
  }
}
