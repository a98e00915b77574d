import type { ChipFacts } from '@muster/model';
import { excerpt } from '../excerpt.ts';
import type { Machine } from '../machine.ts';
import type { ProbeContext } from '../probe.ts';
import { SideQuery } from '../side-query.ts';
import { findHccnTool, parseDeviceIp, parseHccnConf, parseLinkUp, parseNetHealthy } from './hccn.ts';

/** While every link is up. */
const LINKS_EVERY_MS = 15_000;
const ADDRESSES_EVERY_MS = 300_000;

interface Port {
  deviceIp?: string;
  linkUp?: boolean;
  netHealthy?: boolean;
  wasEverUp?: boolean;
}

/** The chips' own network ports, by physical id. An answer that cannot be read leaves the last one standing. */
export class Network {
  readonly links: SideQuery;
  readonly addresses: SideQuery;
  readonly #machine: Machine;
  #ports = new Map<number, Port>();
  #bootAddresses = new Map<number, string>();

  constructor(context: ProbeContext, onEnd: () => void) {
    this.#machine = context.machine;
    this.links = new SideQuery(context, {
      what: "the chips' links",
      everyMs: LINKS_EVERY_MS,
      run: (signal) => this.#readLinks(signal),
      onEnd,
    });
    this.addresses = new SideQuery(context, {
      what: "the chips' addresses",
      everyMs: ADDRESSES_EVERY_MS,
      run: (signal) => this.#readAddresses(signal),
      onEnd,
    });
  }

  follow(physicalIds: number[]): void {
    if (physicalIds.join() === [...this.#ports.keys()].join()) return;
    this.#ports = new Map(physicalIds.map((id) => [id, this.#ports.get(id) ?? {}]));
    this.links.makeDue();
    this.addresses.makeDue();
  }

  factsOf(physicalId: number | null): Pick<ChipFacts, 'networkUp' | 'deviceIp'> {
    if (physicalId === null) return { networkUp: null };
    const port = this.#ports.get(physicalId) ?? {};
    const deviceIp = port.deviceIp ?? this.#bootAddresses.get(physicalId);
    // A host that works alone often has ports without a cable, and that is no fault.
    const inUse = deviceIp !== undefined || port.wasEverUp;
    const networkUp = inUse && port.linkUp !== undefined ? port.linkUp && port.netHealthy !== false : null;
    return { networkUp, ...(deviceIp !== undefined && { deviceIp }) };
  }

  async #readLinks(signal: AbortSignal): Promise<void> {
    let unreadable: string | undefined;
    for (const [port, [link = '', health = '']] of await this.#ask(['-link', '-net_health'], signal)) {
      const linkUp = parseLinkUp(link);
      if (linkUp === null) unreadable = link;
      port.linkUp = linkUp ?? port.linkUp;
      port.netHealthy = parseNetHealthy(health) ?? port.netHealthy;
      port.wasEverUp ||= port.linkUp;
    }
    // An outage is judged by its length, so its end must not be seen late.
    if ([...this.#ports.keys()].some((id) => this.factsOf(id).networkUp === false)) this.links.makeDue();
    if (unreadable !== undefined) throw new Error(`hccn_tool printed ${excerpt(unreadable)}`);
  }

  async #readAddresses(signal: AbortSignal): Promise<void> {
    this.#bootAddresses = parseHccnConf(this.#machine.text('/etc/hccn.conf') ?? '');
    for (const [port, [output = '']] of await this.#ask(['-ip'], signal)) {
      port.deviceIp = parseDeviceIp(output) ?? port.deviceIp;
    }
  }

  async #ask(topics: string[], signal: AbortSignal): Promise<[Port, string[]][]> {
    const tool = findHccnTool(this.#machine);
    if (tool === null) return [];
    const ports = [...this.#ports];
    const calls = ports.flatMap(([id]) => topics.map((topic) => `-i ${id} ${topic} -g`));
    const outputs = await tool.runEach(calls, signal);
    return ports.map(([, port]) => [port, outputs.splice(0, topics.length)]);
  }
}
