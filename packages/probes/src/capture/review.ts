import type { ChipEvent, ChipReading, HostCondition } from '@muster/model';
import { KernelEvents } from '../host/kernel-events.ts';
import { KernelLog } from '../host/kernel-log.ts';
import type { PortReading } from '../host/rdma-devices.ts';
import { RdmaPorts } from '../host/rdma-ports.ts';
import { UnlistedChips } from '../host/unlisted-chips.ts';
import type { ProbeContext } from '../probe.ts';

export interface Review {
  events: ChipEvent[];
  conditions: HostCondition[];
  ports: PortReading[];
}

/** What an agent would report beside this reading, had it been running since the oldest line of the kernel log. */
export async function reviewHost(context: ProbeContext, chips: ChipReading[] | null): Promise<Review> {
  const { events, conditions } = await reviewKernelLog(context, chips ?? []);
  const unlisted = new UnlistedChips(context.machine);
  if (chips !== null) unlisted.observe(chips);
  const ports = new RdmaPorts(context);
  const others = [...(await unlisted.run()), ...(await ports.run())];
  return { events, conditions: [...conditions, ...others], ports: ports.readings };
}

export async function reviewKernelLog(context: ProbeContext, chips: ChipReading[]): Promise<Omit<Review, 'ports'>> {
  let events: ChipEvent[] = [];
  const log = new KernelLog(context);
  const withEvents = new KernelEvents({ read: async () => chips }, log);
  const stop = withEvents.subscribe(
    () => {},
    (news) => (events = news.events ?? events),
  );
  await withEvents.read(new AbortController().signal);
  stop();
  return { events, conditions: log.peek() };
}
