import type { ChipCode, ChipFacts } from '@muster/model';
import type { ProbeContext } from '../probe.ts';
import { SideQuery } from '../side-query.ts';
import { type Board, parseBoard, roceAddressOf } from './board.ts';
import { DETAILS_EVERY_MS } from './card-details.ts';
import { parseSuperPod } from './details.ts';
import { isLost } from './info.ts';
import { layersOf } from './layers.ts';
import { detailCall, is950, keyOf, nameOf, npuSmi } from './npu-smi.ts';
import { RocePort } from './roce-port.ts';
import { UbPorts } from './ub-ports.ts';

/** The names that the A3 generation goes by. */
const SUPER_POD_MODEL = /^Ascend910(_93\w*)?$/;

type Chip = Pick<ChipFacts, 'card' | 'chip' | 'logicId' | 'physicalId' | 'model' | 'reportedHealth'>;
type NetworkFacts = Pick<ChipFacts, 'networkUp' | 'deviceIp' | 'superPod' | 'networkLayers'> & { codes?: ChipCode[] };

/** What is known of one chip's connections. */
interface Member {
  chip: Chip;
  roce?: RocePort;
  ub?: UbPorts;
  /** Asks where in its super-pod it is. */
  placeQuery: SideQuery;
  superPod?: ChipFacts['superPod'];
  site?: { board: Board; roceAddress: string | null };
}

/** The chips' links and addresses. Each chip has queries of its own, so one that hangs holds up no other. */
export class Network {
  readonly #context: ProbeContext;
  readonly #onEnd: () => void;
  readonly #members = new Map<string, Member>();
  #present: Member[] = [];

  constructor(context: ProbeContext, onEnd: () => void) {
    this.#context = context;
    this.#onEnd = onEnd;
  }

  get queries(): SideQuery[] {
    return [...this.#members.values()].flatMap((member) => [...portQueriesOf(member), member.placeQuery]);
  }

  /** Takes the chips of a reading, and starts the queries that are due. */
  follow(chips: Chip[]): void {
    this.#present = chips.map((chip) => this.#memberOf(chip));
    for (const member of this.#present) {
      const { chip, placeQuery, superPod } = member;
      for (const query of portQueriesOf(member)) query.runIfDue();
      if (!isLost(chip) && (is950(chip) || (SUPER_POD_MODEL.test(chip.model) && !superPod))) placeQuery.runIfDue();
    }
  }

  /** Takes each chip's present codes, before `factsOf` is asked. */
  observe(codesOf: (chip: Chip) => ChipCode[]): void {
    for (const { chip, ub } of this.#present) ub?.observe(codesOf(chip));
  }

  readonly countPortsNow = (): void => {
    for (const { ub } of this.#present) {
      ub?.query.makeDue();
      ub?.query.runIfDue();
    }
  };

  factsOf(chip: Chip): NetworkFacts {
    const { roce, ub, superPod, site } = this.#members.get(keyOf(chip)) ?? {};
    if (!ub) return { networkUp: null, ...roce?.facts, superPod };
    const onEveryChip = this.#present.length > 1 && this.#present.every((member) => member.ub?.isUbDown);
    const networkLayers =
      site && ub.info && layersOf(site.board, chip.physicalId ?? chip.logicId, ub.info.eids, site.roceAddress);
    return { ...ub.factsOf(onEveryChip), superPod, ...(networkLayers && { networkLayers }) };
  }

  #memberOf(chip: Chip): Member {
    const [context, onEnd] = [this.#context, this.#onEnd];
    const member: Member = this.#members.get(keyOf(chip)) ?? {
      chip,
      placeQuery: new SideQuery(context, {
        what: `the place of ${nameOf(chip)} in its network`,
        everyMs: DETAILS_EVERY_MS,
        run: (signal) => this.#readPlace(member, signal),
        onEnd,
      }),
    };
    this.#members.set(keyOf(chip), member);
    member.chip = chip;
    if (is950(chip)) member.ub ??= new UbPorts(context, chip.logicId, onEnd, this.countPortsNow);
    else if (chip.physicalId !== null && chip.physicalId !== member.roce?.physicalId) {
      for (const query of portQueriesOf(member)) query.abort();
      member.roce = new RocePort(context, chip.physicalId, onEnd);
    }
    return member;
  }

  async #readPlace(member: Member, signal: AbortSignal): Promise<void> {
    const { chip } = member;
    const calls = (is950(chip) ? ['spod-info', 'board'] : ['spod-info']).map((type) => detailCall(type, chip));
    const [place = '', mainBoard] = await npuSmi(this.#context).runEach(calls, signal);
    if (mainBoard === undefined) return void (member.superPod = parseSuperPod(place) ?? undefined);
    const board = parseBoard(mainBoard, place);
    member.superPod = board.superPodId === null ? undefined : { id: board.superPodId };
    const slot = (chip.physicalId ?? chip.logicId) % board.chipsPerHost;
    member.site = { board, roceAddress: await roceAddressOf(this.#context.machine, slot, signal) };
  }
}

function portQueriesOf({ roce, ub }: Member): SideQuery[] {
  return ub ? [ub.query] : (roce?.queries ?? []);
}
