import type { ChipCode, ChipFacts } from '@muster/model';
import { excerpt } from '../excerpt.ts';
import type { Tool } from '../machine.ts';
import type { ProbeContext } from '../probe.ts';
import { SideQuery } from '../side-query.ts';
import { fieldsOf } from './details.ts';
import { type DeviceInfo, parseDeviceInfo, type UbPort } from './device-info.ts';
import { findHccnTool } from './hccn.ts';
import { LINKS_EVERY_MS } from './roce-port.ts';

/** What the driver raises when a port goes down. Both are harmless until the ports have been counted. */
const UB_PORT_DOWN = '81B18603';
export const PORT_EVENTS = [UB_PORT_DOWN, '81078607'];

/** The codes that the vendor's device plugin gives to the count. */
const CUT_OFF: ChipCode = { code: '20001002', severity: null, text: 'a UB port is down' };
const ALL_SLOWED: ChipCode = { code: '20000002', severity: null, text: 'a UB port is down on every chip' };
const HALF_BOND: ChipCode = { code: '110000002', severity: null, text: 'one of its Ethernet ports is down' };
/** Outlasts a flap, and lets the other chips say whether they have lost the same switch. */
const UB_GRACE_MS = 5000;

/** The ports of an Ascend 950. An answer that cannot be read leaves the last one standing. */
export class UbPorts {
  readonly query: SideQuery;
  info: DeviceInfo | null = null;
  readonly #context: ProbeContext;
  readonly #logicId: number;
  readonly #onOutage: () => void;
  /** By `DIE/PORT`. A port without a cable is `DOWN` too. */
  readonly #wired = new Map<string, boolean>();
  #down: UbPort[] = [];
  #ubDownSinceMs: number | null = null;

  constructor(context: ProbeContext, logicId: number, onEnd: () => void, onOutage: () => void) {
    this.#context = context;
    this.#logicId = logicId;
    this.#onOutage = onOutage;
    const run = (signal: AbortSignal): Promise<void> => this.#read(signal);
    this.query = new SideQuery(context, { what: `the ports of card ${logicId}`, everyMs: LINKS_EVERY_MS, run, onEnd });
  }

  get isUbDown(): boolean {
    return this.#ubDownSinceMs !== null;
  }

  /** Takes the chip's present codes. The driver's word that a port is down counts as much as `hccn_tool`'s. */
  observe(codes: ChipCode[]): void {
    const isDown = this.#down.some(({ ethernet }) => !ethernet) || codes.some(({ code }) => code === UB_PORT_DOWN);
    const begins = isDown && !this.isUbDown;
    this.#ubDownSinceMs = isDown ? (this.#ubDownSinceMs ?? this.#context.clock.now()) : null;
    if (begins) this.#onOutage();
  }

  /** `onEveryChip` says that all of several chips have a UB port down, as when one of the switches has failed. */
  factsOf(onEveryChip: boolean): Pick<ChipFacts, 'networkUp' | 'deviceIp'> & { codes: ChipCode[] } {
    const inUse = this.info?.ports.filter((port) => this.#wired.get(nameOf(port))) ?? [];
    const ethernetUp = inUse.some(({ ethernet, up }) => ethernet && up);
    const ethernetDown = this.#down.some(({ ethernet }) => ethernet);
    // A port of which it is not known whether it has a cable moves no work.
    const inDoubt = this.info?.ports.some((port) => !port.ethernet && !this.#wired.has(nameOf(port)));
    const isCutOff = (this.isUbDown && !onEveryChip) || inDoubt || (ethernetDown && !ethernetUp);
    const hasLasted = this.#context.clock.now() - (this.#ubDownSinceMs ?? Infinity) >= UB_GRACE_MS;
    return {
      networkUp: isCutOff || inUse.length > 0 ? !isCutOff : null,
      ...(this.info?.deviceIp && { deviceIp: this.info.deviceIp }),
      codes: [
        ...(hasLasted ? [onEveryChip ? ALL_SLOWED : CUT_OFF] : []),
        ...(ethernetDown && ethernetUp ? [HALF_BOND] : []),
      ],
    };
  }

  async #read(signal: AbortSignal): Promise<void> {
    const tool = findHccnTool(this.#context.machine);
    if (tool === null) return;
    const [output = ''] = await tool.runEach([`-g -dev_info -i ${this.#logicId}`], signal);
    const info = parseDeviceInfo(output);
    if (info === null) throw new Error(`hccn_tool printed ${excerpt(output)}`);
    await this.#findWired(tool, info, signal);
    this.info = info;
    this.#down = info.ports.filter((port) => !port.up && this.#wired.get(nameOf(port)));
    // An outage is judged by its length, so its end must not be seen late.
    if (this.#down.length > 0) this.query.makeDue();
  }

  async #findWired(tool: Tool, { ports, deviceIp }: DeviceInfo, signal: AbortSignal): Promise<void> {
    // The Ethernet ports are one bond.
    const hasBond = deviceIp !== null || ports.some(({ ethernet, up }) => ethernet && up);
    for (const port of ports) if (port.up || (port.ethernet && hasBond)) this.#wired.set(nameOf(port), true);
    const unsure = ports.filter((port) => !port.ethernet && !this.#wired.has(nameOf(port)));
    const calls = unsure.map(({ die, port }) => `-g -port_info -i ${this.#logicId} -u ${die} -p ${port}`);
    const outputs = await tool.runEach(calls, signal);
    for (const [index, port] of unsure.entries()) {
      const enabled = new Map(fieldsOf(outputs[index] ?? '')).get('port_enable');
      if (enabled) this.#wired.set(nameOf(port), enabled === 'on');
    }
  }
}

function nameOf({ die, port }: UbPort): string {
  return `${die}/${port}`;
}
