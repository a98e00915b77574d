import { writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { VERSION } from '@muster/model';
import { CAPTURE_FORMAT, type Recorder, redact, reviewHost } from '@muster/probes';
import { orInvalid } from '@muster/service';
import { occupancyOf } from '../occupancy.ts';
import { within } from '../read-once.ts';
import type { DoctorContext } from './checks.ts';

/** Saves what the doctor's probes were told, for `probe --replay`. */
export async function saveCapture(file: string, recorder: Recorder, host: DoctorContext): Promise<void> {
  const { flags, context, vendor } = host;
  const chips = await host.readChips().catch(() => null);
  // Only to have its questions on record.
  await within(flags.probeTimeout, 'an adapter', () => reviewHost(context, chips)).catch(() => {});
  const occupancy = occupancyOf(flags, context.machine);
  const pids = new Set(chips?.flatMap(({ processes = [] }) => processes.map(({ pid }) => pid)));
  const podPids = [...pids].filter((pid) => occupancy.kindOf(pid) === 'pod');
  const capture = redact(
    { format: CAPTURE_FORMAT, agentVersion: VERSION, vendor, ...recorder.record, podPids },
    hostname(),
  );
  orInvalid('cannot save the capture', () => writeFileSync(file, `${JSON.stringify(capture, null, 2)}\n`));
}
