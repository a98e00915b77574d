import type { InstanceSetSpec, Labels, Leader } from '@muster/model';
import type { Source } from './kubernetes.ts';
import type { Rights } from './rights.ts';

export interface InstanceSetRecord extends Rights {
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly labels: Labels;
  readonly createdAt: number;
  readonly spec: InstanceSetSpec & { readonly service: string };
  /** Of the fields that cannot change under a running job. */
  readonly revision: string;
  readonly source?: Source;
}

/** What makes a job an instance. It has all that the job needs, as the job outlives a deleted set for a moment. */
export interface Instance {
  readonly setId: string;
  readonly setName: string;
  readonly service: string;
  readonly role: string;
  readonly index: number;
  readonly revision: string;
  readonly leader: Leader;
  readonly leaveMs: number;
  /** When it left the endpoints, ahead of a planned stop. */
  readonly leavingSince: number | null;
  /** How many jobs in a row at this index ended early, and when this one was found ended. */
  readonly failures: number;
  readonly endedAt: number | null;
}
