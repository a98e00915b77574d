import type { ChipFacts } from '@muster/model';
import { excerpt } from '../excerpt.ts';
import type { Machine } from '../machine.ts';
import type { ProbeContext } from '../probe.ts';
import { SideQuery } from '../side-query.ts';
import { findHccnTool, parseDeviceIp, parseHccnConf, parseLinkUp, parseNetHealthy } from './hccn.ts';

/** While the link is up. */
export const LINKS_EVERY_MS = 15_000;
const ADDRESSES_EVERY_MS = 300_000;

/** A chip's own network port, before the 950. An answer that cannot be read leaves the last one standing. */
export class RocePort {
  readonly physicalId: number;
  readonly queries: [address: SideQuery, link: SideQuery];
  readonly #machine: Machine;
  #deviceIp: string | undefined;
  #bootAddress: string | undefined;
  #linkUp: boolean | undefined;
  #netHealthy = true;
  #wasEverUp = false;

  constructor(context: ProbeContext, physicalId: number, onEnd: () => void) {
    this.physicalId = physicalId;
    this.#machine = context.machine;
    const query = (what: string, everyMs: number, run: (signal: AbortSignal) => Promise<void>): SideQuery =>
      new SideQuery(context, { what: `the ${what} of /dev/davinci${physicalId}`, everyMs, run, onEnd });
    this.queries = [
      query('address', ADDRESSES_EVERY_MS, (signal) => this.#readAddress(signal)),
      query('link', LINKS_EVERY_MS, (signal) => this.#readLink(signal)),
    ];
  }

  get facts(): Pick<ChipFacts, 'networkUp' | 'deviceIp'> {
    const deviceIp = this.#deviceIp ?? this.#bootAddress;
    // A host that works alone often has ports without a cable, and that is no fault.
    const inUse = deviceIp !== undefined || this.#wasEverUp;
    const networkUp = inUse && this.#linkUp !== undefined ? this.#linkUp && this.#netHealthy : null;
    return { networkUp, ...(deviceIp !== undefined && { deviceIp }) };
  }

  async #readLink(signal: AbortSignal): Promise<void> {
    const [link, health = ''] = await this.#ask(['-link', '-net_health'], signal);
    if (link === undefined) return;
    const linkUp = parseLinkUp(link);
    this.#linkUp = linkUp ?? this.#linkUp;
    this.#netHealthy = parseNetHealthy(health) ?? this.#netHealthy;
    this.#wasEverUp ||= linkUp === true;
    // An outage is judged by its length, so its end must not be seen late.
    if (this.facts.networkUp === false) this.queries[1].makeDue();
    if (linkUp === null) throw new Error(`hccn_tool printed ${excerpt(link)}`);
  }

  async #readAddress(signal: AbortSignal): Promise<void> {
    this.#bootAddress = parseHccnConf(this.#machine.text('/etc/hccn.conf') ?? '').get(this.physicalId);
    const [output = ''] = await this.#ask(['-ip'], signal);
    this.#deviceIp = parseDeviceIp(output) ?? this.#deviceIp;
  }

  async #ask(topics: string[], signal: AbortSignal): Promise<string[]> {
    const calls = topics.map((topic) => `-i ${this.physicalId} ${topic} -g`);
    return (await findHccnTool(this.#machine)?.runEach(calls, signal)) ?? [];
  }
}
