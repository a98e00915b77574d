import type { Random } from '@muster/model';
import type { FleetView } from './fleet.ts';
import type { PodRecord } from './records/pods.ts';
import type { Settings } from './settings.ts';

/** What the coordinator knows of its connections. None of it is stored. */
export interface Contact {
  /** When this coordinator started, or last came out of a stall. */
  readonly listeningSince: number;
  /** When the host's latest connection could first be given orders, or `listeningSince` if it has had none. */
  connectedAt(host: string): number;
  /** The host has sent a good reading that began at this time or later. */
  readSince(host: string): number;
}

/**
 * The only pods of an owner that have changed since it was last planned for. Undefined when more has, such as its own
 * record, a host or the time, and all of them need a look.
 */
export type ChangedPods = readonly PodRecord[] | undefined;

/** All that a planner may read. */
export interface World {
  readonly fleet: FleetView;
  /** By the steady clock. What users give a date is judged by `datesOf`. */
  readonly now: number;
  /** By the wall clock, if that may differ. */
  readonly wallNow?: number | undefined;
  readonly settings: Settings;
  readonly contact: Contact;
  readonly random: Random;
  /** Nothing that is planned will be done, so nobody can be asked first. */
  readonly isTrial?: true;
}
