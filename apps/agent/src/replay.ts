import { readFileSync, statSync } from 'node:fs';
import {
  check,
  type ChipReading,
  type Logger,
  messageOf,
  MIB,
  parseJson,
  problemError,
  systemClock,
} from '@muster/model';
import {
  type Capture,
  CAPTURE_FORMAT,
  captureSchema,
  replayedMachine,
  type Review,
  reviewHost,
  vendorProbe,
} from '@muster/probes';
import { orInvalid } from '@muster/service';
import { readOnce } from './read-once.ts';

const LARGEST_CAPTURE_MIB = 32;
/** Nothing is beneath it, so no process of this host is taken for one of the captured host's. */
const NO_ROOT = '/dev/null';

export interface Replay extends Review {
  chips: ChipReading[];
  /** Why there is no reading. The kernel log may say more. */
  error?: string;
}

/** What today's probes make of a capture. */
export async function replay(file: string, logger: Logger, timeoutMs: number): Promise<Replay> {
  const capture = orInvalid(`cannot replay ${file}`, () => readCapture(file));
  const { vendor, podPids } = capture;
  const context = { machine: replayedMachine(capture), root: NO_ROOT, clock: systemClock, logger, timeoutMs };
  const probe =
    vendor &&
    vendorProbe(vendor, context, {
      occupancy: { kindOf: (pid) => (podPids.includes(pid) ? 'pod' : 'foreign'), isGiven: () => false },
    });
  try {
    const chips = probe ? await readOnce(probe, timeoutMs) : [];
    return { chips, ...(await reviewHost(context, chips)) };
  } catch (error) {
    return { chips: [], error: messageOf(error), ...(await reviewHost(context, null)) };
  }
}

function readCapture(file: string): Capture {
  const stats = statSync(file);
  if (!stats.isFile()) throw new Error('it is not a file');
  if (stats.size > LARGEST_CAPTURE_MIB * MIB) throw new Error(`it is larger than ${LARGEST_CAPTURE_MIB} MiB`);
  const json = parseJson(new TextDecoder().decode(readFileSync(file)));
  if (!captureSchema.pick({ format: true }).safeParse(json).success) {
    throw new Error(`it is not a whole file of \`muster-agent doctor --capture\`, in the format ${CAPTURE_FORMAT}`);
  }
  const capture = check(captureSchema, json);
  if (!capture.ok) throw problemError('invalid', capture.problems);
  return capture.value;
}
