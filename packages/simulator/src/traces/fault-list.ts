import { isDeepStrictEqual } from 'node:util';
import { DAY_MS, faultTraceSchema, MusterError, parse } from '@muster/model';
import type { FaultTrace, Outage } from '../replay/scenario.ts';
import { readJson } from './json.ts';

/** Pairs each start with the next end of the same node and type. One without an end lasts as long as the trace. */
export function readFaults(file: string, text: string): FaultTrace {
  return readJson(file, text, (data) => {
    const events = parse(faultTraceSchema, data)
      .map((event, index) => ({ ...event, index, atMs: Math.round(event.event_time * DAY_MS) }))
      .sort((a, b) => a.atMs - b.atMs);
    const spanMs = events.at(-1)?.atMs ?? 0;
    const outages: Outage[] = [];
    const openByNode = new Map<string, { type: unknown; outage: { endMs: number } }[]>();
    for (const { node_id: host, event_type: edge, fault_type: type, atMs, index } of events) {
      const open = openByNode.get(host) ?? [];
      openByNode.set(host, open);
      if (edge === 'fault_start') {
        const outage = { host, startMs: atMs, endMs: spanMs };
        outages.push(outage);
        open.push({ type, outage });
        continue;
      }
      const begun = open.find((fault) => isDeepStrictEqual(fault.type, type));
      if (!begun) throw new MusterError('invalid', `[${index}]: a fault of node ${host} ends that has not started`);
      begun.outage.endMs = atMs;
      open.splice(open.indexOf(begun), 1);
    }
    return { outages, spanMs };
  });
}
