import {
  type ContainerSupport,
  type Labels,
  type ProviderName,
  type ScaleGroupSpec,
  type SliceKind,
  type SliceState,
  type SliceStatus,
  type SliceTemplate,
  workerCountOf,
  workerId,
} from '@muster/model';
import type { ChipModel } from './chips.ts';

/** It stays past `until`, letting one trial through at a time, until a slice starts in the zone. */
export interface ZoneBlock {
  readonly zone: string;
  readonly until: number;
  readonly message: string;
}

/** What one worker offers. */
export interface WorkerSize {
  readonly milliCpu: number;
  readonly memoryMiB: number;
  readonly chipModel: string | null;
  readonly chipVendor?: ChipModel['vendor'];
  readonly containers?: ContainerSupport;
}

export interface ScaleGroupRecord {
  /** The group's name. */
  readonly id: string;
  readonly uid: string;
  readonly labels: Labels;
  readonly createdAt: number;
  readonly spec: ScaleGroupSpec;
  readonly target: number;
  readonly reason: string;
  readonly blocks: readonly ZoneBlock[];
  /** By zone, why it has not been listed since the coordinator started. Null until the first try. */
  readonly unlisted: Readonly<Record<string, string>> | null;
  /** Whether each recent slice booted and lasted. */
  readonly outcomes: readonly { readonly at: number; readonly slice: string; readonly ok: boolean }[];
  /** The times of recent orders, for the rate limits. */
  readonly creates: readonly number[];
  readonly deletes: readonly number[];
  readonly lastFailure: { readonly at: number; readonly slice: string; readonly message: string } | null;
  /** Learned from the first worker of this template that joined. */
  readonly workerSize: WorkerSize | null;
}

export type BootPhase = 'queue' | 'provision' | 'cloud' | 'agents';

/** Where a cloud slice is, and how it is labelled there. The settings may name another project or prefix by now. */
export interface SliceOrigin {
  readonly project: string;
  readonly labelPrefix: string;
}

/** Committed before the provider is called, and kept until the provider no longer has the slice. */
export interface SliceRecord {
  readonly id: string;
  readonly provider: ProviderName;
  readonly kind: SliceKind;
  readonly zone: string;
  readonly scaleGroup: string;
  readonly template: SliceTemplate;
  readonly createdAt: number;
  readonly requestId: string;
  /** Committed before the create is sent. */
  readonly origin?: SliceOrigin;
  /** Those whose work it was made for or has run, and whose tokens may therefore read it. */
  readonly namespaces?: readonly string[];
  /** The provider is known to have had the create, which is never sent again. */
  readonly accepted: boolean;
  readonly operation: string | null;
  /** A create got no answer and may yet take effect, whatever became of later ones. Until then the record stays. */
  readonly createUnanswered?: boolean;
  /** A backup had no answer to its create. It may have been made and deleted since, so it is not asked for again. */
  readonly fromBackup?: true;

  /** What the provider last said. */
  readonly status: SliceStatus | null;
  /** Why the latest call to the provider failed. */
  readonly callError: string | null;
  readonly startup: { readonly ok: boolean; readonly line: string } | null;

  readonly state: SliceState;
  readonly reason: string;
  /** Null once every agent has been up. */
  readonly phase: BootPhase | null;
  readonly phaseSince: number;
  readonly readyAt: number | null;
  readonly idleSince: number | null;
  /** Since when it has been repairing or unknown without a break. */
  readonly troubleSince: number | null;
  /** Its work has stopped, so the provider is to delete it. */
  readonly deleteOrdered: boolean;
}

/** Hosts that the manual provider has lent, as a slice. */
export interface LoanRecord {
  readonly id: string;
  /** By worker index. */
  readonly hosts: readonly string[];
  readonly labels: Labels;
  readonly createdAt: number;
  readonly slice: { readonly scaleGroup: string; readonly template: SliceTemplate } | null;
}

/** What a host takes from the slice that it is a worker of. */
export interface SliceMembership {
  readonly id: string;
  readonly labels: Labels;
  /** Why it takes no new work, worded to follow "3 hosts". */
  readonly closed: string | null;
  /** Why its running work must move. */
  readonly fault: string | null;
  /** Its silence has a known cause, and says nothing about the network. */
  readonly down: boolean;
  /** Its provider says that its machines are stopping or have stopped, as when it was preempted. */
  readonly stopped?: boolean;
}

/** Its hosts' names, by worker index. They need not have joined, and lent hosts keep their own names. */
export function workersOf({ id, kind, template, status }: SliceRecord): string[] {
  if (kind === 'hosts' && status?.workers.length) return status.workers.map((worker) => worker.id);
  return Array.from({ length: workerCountOf(template) }, (_, index) => workerId(id, index));
}
