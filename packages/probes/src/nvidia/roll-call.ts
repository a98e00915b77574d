// Accounts for every GPU when some do not answer, so that a bad one is marked and no good one looks missing.
import { messageOf } from '@muster/model';
import type { Machine, Tool } from '../machine.ts';
import { PCI_DEVICES, slotOf } from '../pci.ts';
import { errorOutputOf, type ToolResult } from '../tool.ts';
import { type Field, Fields } from './fields.ts';
import { driverAddresses, findIn, type Gpu, identify, type Identity, isSame } from './identity.ts';
import { linesOf, parseComplaints, parseRows, type Sighting } from './query.ts';

const NO_DEVICES = /^No devices were found/m;
/** nvidia-smi's exit status for a GPU that has fallen off the bus. */
const STATUS_LOST = 15;

interface Answer {
  result: ToolResult;
  rows: Sighting[];
  complaints: Sighting[];
}

export class RollCall {
  readonly #machine: Machine;
  #fields = new Fields();
  /** Those of the last reading. */
  #known: Identity[] = [];
  /** Under WSL, and in some sandboxes, PCI never lists them. */
  #wereOnTheBus = false;

  constructor(machine: Machine) {
    this.#machine = machine;
  }

  knows(field: Field): boolean {
    return this.#fields.asked.includes(field);
  }

  /** One call, while every GPU answers. */
  async take(tool: Tool, signal: AbortSignal): Promise<Gpu[]> {
    const answer = await this.#ask(tool, signal);
    const { result, rows, complaints } = answer;
    if (rows.length + complaints.length === 0) return this.#withoutAny(result);
    const sound = rows.filter(({ trouble }) => trouble === undefined);
    const isWhole = !result.failure && complaints.length === 0 && sound.length === linesOf(result.stdout).length;
    const gpus = identify(this.#machine, isWhole ? rows : await this.#complete(answer, tool, signal), this.#known);
    const isFirst = this.#known.length === 0;
    this.#known = gpus.map(({ index, uuid, busId, name }) => ({ index, uuid, busId, name }));
    if (isFirst) this.#wereOnTheBus = this.#isAnyOnTheBus();
    return gpus;
  }

  async #ask(tool: Tool, signal: AbortSignal): Promise<Answer> {
    const result = await tool.runOften(this.#fields.query, signal);
    const said = `${result.stdout}\n${result.stderr}`;
    if (this.#fields.learnFrom(said)) return this.#ask(tool, signal);
    if (result.status === null) throw failureOf(result);
    try {
      return { result, rows: parseRows(result.stdout, this.#fields.asked), complaints: parseComplaints(said) };
    } catch (error) {
      throw new Error(`nvidia-smi gave no reading: ${messageOf(error)}`, { cause: error });
    }
  }

  /** Several GPUs that go at once say more about the driver than about themselves, unless PCI has lost them too. */
  #withoutAny(result: ToolResult): Gpu[] {
    const isGone = result.status === STATUS_LOST || NO_DEVICES.test(`${result.stdout}\n${result.stderr}`);
    if (isGone && (this.#known.length === 1 || (this.#wereOnTheBus && !this.#isAnyOnTheBus())))
      return this.#known.map((gpu) => unanswered(gpu, true));
    // The driver that comes back may be a newer one.
    this.#fields = new Fields();
    throw failureOf(result);
  }

  #isAnyOnTheBus(): boolean {
    const slots = new Set(this.#machine.names(PCI_DEVICES).map(slotOf));
    return this.#known.some(({ busId = '' }) => slots.has(slotOf(busId)));
  }

  async #complete({ result, rows, complaints }: Answer, tool: Tool, signal: AbortSignal): Promise<Sighting[]> {
    const named = complaints.filter(({ index, busId }) => (index ?? busId) !== undefined);
    const expected = this.#expected(named);
    // Nothing tells how many GPUs such a driver keeps silent about.
    if (rows.length + expected.length === 0) throw failureOf(result);
    const blamed = named.map((complaint): Sighting => {
      const { index, uuid, busId = complaint.busId } = findIn([...rows, ...expected], complaint, rows) ?? {};
      return { ...complaint, index: complaint.index ?? index, uuid, busId };
    });
    // The first complaint about a GPU stands for any others, and for its row.
    const listed = [...blamed, ...rows].filter((gpu) => (blamed.find((other) => isSame(other, gpu)) ?? gpu) === gpu);
    // A GPU whose number has passed to another is gone.
    const absent = expected.filter((gpu) => !listed.some((other) => isSame(gpu, other) || other.index === gpu.index));
    const { seen, silent } = await this.#askEach(absent, listed, tool, signal);

    // Complaints that fit no GPU are about the silent ones, if there are enough of them.
    const strays = blamed.filter(({ index }) => index === undefined);
    const unplaced = complaints.length - named.length + strays.length;
    const areLost = silent.length <= (complaints.length === 0 && result.status === STATUS_LOST ? 1 : unplaced);
    const told = silent.length > 0 && areLost ? seen.filter((gpu) => !strays.includes(gpu)) : seen;
    if (told.length + silent.length === 0) throw failureOf(result);
    return [...told, ...silent.map((gpu) => unanswered(gpu, areLost))];
  }

  /** Older drivers print nothing but their complaint about one GPU, unless each of the others is asked for alone. */
  async #askEach(
    absent: Identity[],
    listed: Sighting[],
    tool: Tool,
    signal: AbortSignal,
  ): Promise<{ seen: Sighting[]; silent: Identity[] }> {
    const calls = absent.map(({ index }) => `${this.#fields.query.join(' ')} -i ${index}`);
    const outputs = await tool.runEach(calls, signal);
    const seen = [...listed];
    const silent: Identity[] = [];
    for (const [at, gpu] of absent.entries()) {
      const output = outputs[at] ?? '';
      const own = [...parseRows(`${output}\n`, this.#fields.asked), ...parseComplaints(output)].find(
        (each) => (each.index === gpu.index || isSame(each, gpu)) && !seen.some((other) => isSame(other, each)),
      );
      if (own) seen.push({ ...own, index: gpu.index });
      else if (!NO_DEVICES.test(output)) silent.push(gpu);
    }
    return { seen, silent };
  }

  #expected(named: Sighting[]): Identity[] {
    if (this.#known.length > 0) return this.#known;
    const addresses = driverAddresses(this.#machine);
    const length = Math.max(addresses.length, ...named.map(({ index = -1 }) => index + 1));
    return Array.from({ length }, (_, index) => ({ index, busId: addresses[index] }));
  }
}

function unanswered(gpu: Identity, isLost: boolean): Gpu {
  return { ...gpu, cells: {}, trouble: { isLost, text: 'nvidia-smi failed before it told of this GPU' } };
}

function failureOf(result: ToolResult): Error {
  return new Error(`nvidia-smi ${result.failure ?? 'gave no reading'}: ${errorOutputOf(result)}`);
}
