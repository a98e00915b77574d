import { MusterError } from '@muster/model';

export interface Settings {
  /** Silence after which a host takes no new work. */
  readonly suspectAfterMs: number;
  /** Silence after which its work moves. */
  readonly lostAfterMs: number;
  /** Whether a restarted rank goes back to the host it ran on. */
  readonly preferPreviousHost: boolean;
  /** Record what would be done, and do nothing. */
  readonly observeOnly: boolean;
  /** Whether a job may stop those of lower priority, or those that borrowed from its quota. */
  readonly preemption: boolean;
  /** The most that a custom resource's priority counts for against other namespaces. */
  readonly customResourceMaxPriority: number;
  /** How long a job waits before hosts are reserved for it; Infinity for never. */
  readonly reserveAfterMs: number;
  /** Below Linux's ephemeral ports, so that no outgoing connection takes one first. */
  readonly podPorts: { readonly first: number; readonly last: number };
}

export function resolveSettings({
  suspectAfterMs = 3000,
  lostAfterMs = 10_000,
  preferPreviousHost = true,
  observeOnly = false,
  preemption = true,
  customResourceMaxPriority = 0,
  reserveAfterMs = 5000,
  podPorts = { first: 20_000, last: 31_999 },
}: Partial<Settings> = {}): Settings {
  if (!(suspectAfterMs >= 100)) throw new MusterError('invalid', 'a host cannot be suspect after less than 100 ms');
  if (!(lostAfterMs > suspectAfterMs)) {
    throw new MusterError(
      'invalid',
      'the silence that makes a host lost must be longer than the one that makes it suspect',
    );
  }
  if (!Number.isInteger(customResourceMaxPriority))
    throw new MusterError('invalid', 'the highest priority of custom resources must be a whole number');
  if (!(podPorts.first >= 1024 && podPorts.first < podPorts.last && podPorts.last <= 65_535)) {
    throw new MusterError('invalid', 'pod ports must be a range of at least two ports between 1024 and 65535');
  }
  return {
    suspectAfterMs,
    lostAfterMs,
    preferPreviousHost,
    observeOnly,
    preemption,
    customResourceMaxPriority,
    reserveAfterMs,
    podPorts,
  };
}
