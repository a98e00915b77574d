import { resolveSettings } from '@muster/fleet';
import { limits, MusterError, parseDurationMs } from '@muster/model';

interface Form<T> {
  /** Worded to follow "must be". */
  readonly expected: string;
  read(text: string): T | undefined;
}

const oneOf = <const T>(values: Record<string, T>): Form<T> => ({
  expected: Object.keys(values).join(' or '),
  read: (text) => new Map(Object.entries(values)).get(text),
});
const SWITCH = oneOf({ on: true, off: false });
const DURATION: Form<number> = {
  expected: 'a duration such as 0s, 90s, 5m or 2h',
  read: (text) => [parseDurationMs(text)].find(Number.isSafeInteger),
};
const DURATION_OR_NEVER: Form<number> = {
  expected: `never, or ${DURATION.expected}`,
  read: (text) => (text === 'never' ? Infinity : DURATION.read(text)),
};
const SPARES: Form<number> = {
  expected: `a whole number up to ${limits.replicas}`,
  read: (text) => (/^\d+$/.test(text) && Number(text) <= limits.replicas ? Number(text) : undefined),
};

const AS_SUBMITTED = 'as submitted';
/** Defaults that are guesses about the jobs and the hardware, rather than choices. */
export const ASSUMED = {
  'detect-time': '10s',
  'restart-time': '5m',
  'takeover-time': '30s',
  'checkpoint-every': '30m',
};
const DEFAULTS = {
  spares: AS_SUBMITTED,
  preload: AS_SUBMITTED,
  restart: AS_SUBMITTED,
  preemption: resolveSettings().preemption ? 'on' : 'off',
  'reserve-after': `${resolveSettings().reserveAfterMs / 1000}s`,
  ...ASSUMED,
};
type Name = keyof typeof DEFAULTS;

export interface ReplaySettings {
  /** Every setting, as it would be typed. */
  readonly written: Readonly<Record<string, string>>;
  /** These three replace each job's own. Only gangs are given spares. */
  readonly spares: number | undefined;
  readonly preload: boolean | undefined;
  readonly restart: 'job' | 'pod' | undefined;
  readonly preemption: boolean;
  readonly reserveAfterMs: number;
  /** From a fault until the coordinator hears of it. */
  readonly detectMs: number;
  /** From placing a pod again until it works. */
  readonly restartMs: number;
  /** The same for a warm spare or successor. */
  readonly takeoverMs: number;
  readonly checkpointMs: number;
}

/** Each list is of `NAME=VALUE`, joined by commas. Later ones win. */
export function readSettings(...lists: string[]): ReplaySettings {
  const given = new Map<string, string>();
  for (const pair of lists.flatMap((list) => list.split(','))) {
    const [, name = '', value = ''] = /^\s*([^=\s]+)\s*=(.*)$/.exec(pair.toLowerCase()) ?? [];
    if (!Object.hasOwn(DEFAULTS, name)) {
      const names = Object.keys(DEFAULTS).join(', ');
      throw new MusterError('invalid', `${JSON.stringify(pair)} is not a setting; give NAME=VALUE for any of ${names}`);
    }
    given.set(name, value.trim());
  }
  const read = <T>(name: Name, form: Form<T>): T => {
    const text = given.get(name) ?? DEFAULTS[name];
    const value = form.read(text);
    if (value !== undefined) return value;
    throw new MusterError('invalid', `${name} must be ${form.expected}, not ${JSON.stringify(text)}`);
  };
  const override = <T>(name: Name, form: Form<T>): T | undefined => (given.has(name) ? read(name, form) : undefined);
  return {
    written: { ...DEFAULTS, ...Object.fromEntries(given) },
    spares: override('spares', SPARES),
    preload: override('preload', SWITCH),
    restart: override('restart', oneOf({ job: 'job', pod: 'pod' })),
    preemption: read('preemption', SWITCH),
    reserveAfterMs: read('reserve-after', DURATION_OR_NEVER),
    detectMs: read('detect-time', DURATION),
    restartMs: read('restart-time', DURATION),
    takeoverMs: read('takeover-time', DURATION),
    checkpointMs: read('checkpoint-every', DURATION_OR_NEVER),
  };
}
