import type { Labels, QuotaSpec, Role } from '@muster/model';
import type { Subject } from '../events.ts';
import type { PauseRecord, PolicyRecord } from './health.ts';
import type { CalendarRecord, LineageRecord } from './coordinator.ts';
import type { HostRecord } from './hosts.ts';
import type { IncidentRecord } from './incidents.ts';
import type { InstanceSetRecord } from './instance-sets.ts';
import type { JobRecord } from './jobs.ts';
import type { PodRecord } from './pods.ts';
import type { ClaimRecord, PoolRecord } from './pools.ts';
import type { LoanRecord, ScaleGroupRecord, SliceRecord } from './slices.ts';

export interface TokenRecord {
  /** Its name. */
  readonly id: string;
  /** Of its secret, which is not kept. */
  readonly hash: string;
  readonly role: Role;
  /** Empty for no limit, as is `hosts`. */
  readonly namespaces: readonly string[];
  readonly users: readonly string[];
  /** An operator's; 0 if left out. */
  readonly maxPriority?: number | undefined;
  readonly hosts: readonly string[];
  readonly once: boolean;
  readonly usedBy: string | null;
  readonly createdAt: number;
  readonly expiresAt: number | null;
  /** It came from a backup, and may have been revoked since. It opens nothing until an admin confirms it. */
  readonly unconfirmed?: true | undefined;
  /** It was once the content of a token file. */
  readonly fromFile?: true;
}

export interface SecretRecord {
  /** Its qualified name. */
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  /** The value, encrypted. */
  readonly sealed: string;
  readonly updatedAt: number;
}

export interface QuotaRecord {
  /** The namespace. */
  readonly id: string;
  readonly uid: string;
  readonly labels: Labels;
  readonly createdAt: number;
  readonly spec: QuotaSpec;
}

/** While it exists, passes leave the record with this id alone. */
export interface RestoreHoldRecord extends Subject {
  readonly id: string;
  /** Null for the wait for the hosts, which holds back all placement. */
  readonly table: TableName | null;
  /** False for a job applied since, which is held only because pods of its name are already running. */
  readonly fromBackup: boolean;
  readonly reason: string;
  /** Given back to the record when the hold ends. */
  readonly earlierReason: string | null;
}

export interface Records {
  hosts: HostRecord;
  jobs: JobRecord;
  pods: PodRecord;
  incidents: IncidentRecord;
  pools: PoolRecord;
  claims: ClaimRecord;
  quotas: QuotaRecord;
  instanceSets: InstanceSetRecord;
  tokens: TokenRecord;
  secrets: SecretRecord;
  scaleGroups: ScaleGroupRecord;
  slices: SliceRecord;
  loans: LoanRecord;
  restoreHolds: RestoreHoldRecord;
  policies: PolicyRecord;
  pauses: PauseRecord;
  lineages: LineageRecord;
  calendars: CalendarRecord;
}

export type TableName = keyof Records;
export const TABLE_NAMES: readonly TableName[] = [
  'hosts',
  'jobs',
  'pods',
  'incidents',
  'pools',
  'claims',
  'quotas',
  'instanceSets',
  'tokens',
  'secrets',
  'scaleGroups',
  'slices',
  'loans',
  'restoreHolds',
  'policies',
  'pauses',
  'lineages',
  'calendars',
];

/** Everything stored, as of one revision. */
export type Snapshot = { revision: number; committedAt: number; unreadableClaimIds?: string[] } & {
  [T in TableName]: Records[T][];
};

type ChangeTo<T extends TableName> = { table: T; id: string; before?: Records[T]; after?: Records[T] };

export type Change = { [T in TableName]: ChangeTo<T> }[TableName];
