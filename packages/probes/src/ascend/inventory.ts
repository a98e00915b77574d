import { type ChipFacts, messageOf, UNKNOWN_MODEL } from '@muster/model';
import { excerpt } from '../excerpt.ts';
import { type ProbeContext, UNMEASURED } from '../probe.ts';
import { settleWithin, SideQuery } from '../side-query.ts';
import { errorOutputOf, type ToolResult } from '../tool.ts';
import { driverErrorIn } from './driver-error.ts';
import { isLost, type ListedChip, type Listing, LOST, NO_BUS_ID, parseInfo } from './info.ts';
import { deviceNodeIds, inferPhysicalIds, logicIdsOf, mappedAs, type Mapping, parseMapping } from './mapping.ts';
import { keyOf, npuSmi } from './npu-smi.ts';

export type NumberedChip = ListedChip & Pick<ChipFacts, 'logicId'> & { inferredPhysicalId: number | null };

/** An error that a failed query prints, as against the last words of a crash. */
const QUERY_FAILED = /\b(ret|err) is\b|fail/i;

/** Which chips the host has, and their ids. What a failing chip no longer shows is remembered for it. */
export class Inventory {
  readonly mappingQuery: SideQuery;
  /** Those of the last reading. */
  chips: NumberedChip[] = [];
  readonly #context: ProbeContext;
  /** Every chip that was ever listed, as it last was. */
  readonly #known = new Map<string, NumberedChip>();
  #mapping: Mapping = [];
  /** The chips that the table has now, and those for which the mapping was asked. */
  #chipSet = '';
  #mappedChipSet: string | null = null;
  #hadProcessTable = false;

  constructor(context: ProbeContext) {
    this.#context = context;
    const run = (signal: AbortSignal): Promise<void> => this.#readMapping(signal);
    this.mappingQuery = new SideQuery(context, { what: "the chips' logic ids", everyMs: 0, run, onEnd() {} });
  }

  async read(signal: AbortSignal): Promise<NumberedChip[]> {
    const result = await npuSmi(this.#context).runOften(['info'], signal);
    const listing = listingOf(result);
    this.#chipSet = listing.chips.map((chip) => `${keyOf(chip)}:${isLost(chip)}`).join();
    if (this.#chipSet !== this.#mappedChipSet) await this.#remap();

    const listed = this.#withUnplaced(listing);
    if (listed.length === 0) throw failureOf(result, 'no row says which chip it is');
    if (this.#mayBeCutShort(listing, result)) {
      throw failureOf(result, `the table breaks off after card ${listing.chips.at(-1)?.card}`);
    }
    this.#hadProcessTable = listing.hasProcessTable;
    this.chips = this.#number(listed, listing);
    for (const chip of this.chips) this.#known.set(keyOf(chip), chip);
    return this.chips;
  }

  /** A dying chip may hang the query, so a reading waits only so long for it: longest while no id is known. */
  async #remap(): Promise<void> {
    const { clock, timeoutMs } = this.#context;
    if (!this.mappingQuery.runIfDue()) return;
    await settleWithin(clock, timeoutMs / (this.#known.size === 0 ? 2 : 10), this.mappingQuery.settle());
  }

  async #readMapping(signal: AbortSignal): Promise<void> {
    const chipSet = this.#chipSet;
    this.#mapping = [];
    const { stdout, stderr } = await npuSmi(this.#context).run(['info', '-m'], signal);
    this.#mapping = parseMapping(stdout);
    // A driver error may pass, and must not fix guessed ids for the life of the agent.
    const failed = driverErrorIn(stdout + stderr) !== null || /^Failed to/m.test(stdout);
    this.#mappedChipSet = failed ? null : chipSet;
  }

  /** Rows that name no chip are those of the chips that the table no longer names. */
  #withUnplaced({ chips, positions, unplaced }: Listing): ListedChip[] {
    if (unplaced === 0) return chips;
    const lost = this.chips
      .filter((chip) => !positions.has(keyOf(chip)))
      .map(({ card, chip, physicalId, model, busId }) => ({ card, chip, physicalId, model, busId }))
      .map((identity) => ({ ...identity, ...UNMEASURED, reportedHealth: LOST }));
    return [...chips, ...lost].sort(inTableOrder);
  }

  /** A table that ends at a rule looks whole. After a sign of trouble it counts only if no chip is expected below it. */
  #mayBeCutShort({ chips, unplaced, hasProcessTable, complaint }: Listing, { failure, stderr }: ToolResult): boolean {
    const last = chips.toSorted(inTableOrder).at(-1);
    if (hasProcessTable || !last || !(failure || complaint || this.#hadProcessTable)) return false;
    const expected = this.chips.length > 0 ? this.chips : this.#mapping;
    const below = expected.filter((chip) => inTableOrder(chip, last) > 0);
    if (expected.length === 0) return deviceNodeIds(this.#context.machine).length > chips.length + unplaced;
    // An error in place of the last chip is that chip's.
    return below.length > Math.max(unplaced, QUERY_FAILED.test(complaint ?? stderr) ? 1 : 0);
  }

  #number(listed: ListedChip[], { chips: placed, logicIds: shown, positions, unplaced }: Listing): NumberedChip[] {
    const logicIds = logicIdsOf(
      listed,
      (chip) => mappedAs(this.#mapping, chip)?.logicId,
      (chip) => shown.get(keyOf(chip)),
      (chip) => this.#known.get(keyOf(chip))?.logicId,
      (chip) => positions.get(keyOf(chip)),
    );
    const chips = listed.map((chip, position) => ({ ...chip, logicId: logicIds?.[position] ?? position }));
    const count = Math.max(placed.length + unplaced, ...chips.map(({ logicId }) => logicId + 1));
    const isNew = chips.map(keyOf).join() !== this.chips.map(keyOf).join();
    const inferred = isNew ? inferPhysicalIds(chips, count, this.#context.machine) : [];
    return chips.map((chip) => {
      const known = this.#known.get(keyOf(chip));
      const shownPhysicalId = chip.physicalId ?? mappedAs(this.#mapping, chip)?.physicalId ?? null;
      // A chip's model, address and physical id never change, and a dropped card is what spoils the inference.
      return {
        ...chip,
        model:
          chip.model === UNKNOWN_MODEL || isLost(chip) ? (known?.model ?? modelAtFirstSight(chip, chips)) : chip.model,
        busId:
          chip.busId === null || chip.busId === NO_BUS_ID || isLost(chip) ? (known?.busId ?? chip.busId) : chip.busId,
        physicalId: isLost(chip) && known ? known.physicalId : (shownPhysicalId ?? known?.physicalId ?? null),
        inferredPhysicalId: known?.inferredPhysicalId ?? inferred[chip.logicId] ?? null,
      };
    });
  }
}

/** One driver serves one family of chips, so a chip without a name is taken for what all the others are. */
function modelAtFirstSight({ model }: ListedChip, chips: ListedChip[]): string {
  const [only, other] = new Set(chips.map((chip) => chip.model).filter((name) => name !== UNKNOWN_MODEL));
  return only !== undefined && other === undefined ? only : model;
}

function inTableOrder(a: Pick<ChipFacts, 'card' | 'chip'>, b: Pick<ChipFacts, 'card' | 'chip'>): number {
  return a.card - b.card || (a.chip ?? 0) - (b.chip ?? 0);
}

/** An error status alone does not spoil the rows beside it, but a tool that was killed may have been cut anywhere. */
function listingOf(result: ToolResult): Listing {
  if (result.status === null) throw failureOf(result, '');
  try {
    return parseInfo(result.stdout);
  } catch (error) {
    throw failureOf(result, messageOf(error));
  }
}

function failureOf(result: ToolResult, reason: string): Error {
  const { stdout, stderr, failure } = result;
  const driverError = driverErrorIn(`${stdout}\n${stderr}`);
  if (failure) return new Error(`npu-smi info ${failure}: ${driverError ?? errorOutputOf(result)}`);
  const aside = stderr.trim() ? `; on standard error: ${excerpt(stderr)}` : '';
  return new Error(`npu-smi info gave no reading: ${driverError ?? reason + aside}`);
}
