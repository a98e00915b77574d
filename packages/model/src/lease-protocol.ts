// What agents and the coordinator say about leases. docs/leases.md explains the whole.
import * as z from 'zod';
import { idSchema } from './common.ts';

export const DEFAULT_PEER_PORT = 7463;
export const WITNESSES_PER_HOST = 3;

/** How many of its witnesses must vouch for a host: with the host itself, they are a majority. */
export function quorumOf(witnesses: number): number {
  return Math.ceil(witnesses / 2);
}

/** An X25519 public key. */
const peerKeySchema = z.string().regex(/^[\w-]{43}$/);

/** Where other agents reach this one, and how they know it. */
export const peerPortSchema = z.object({ port: z.int().min(1).max(65_535), key: peerKeySchema });
export type PeerPort = z.infer<typeof peerPortSchema>;

const witnessSchema = peerPortSchema.extend({ host: z.string(), address: z.string() });
export type Witness = z.infer<typeof witnessSchema>;

/** All that an agent needs to keep its own lease, and others theirs, without the coordinator. It stores this. */
export const leaseOrdersSchema = z.object({
  leaseMs: z.number().positive(),
  /** Where other hosts are told to reach this one. */
  address: z.string(),
  /** Who may vouch for this host. Without a term, only the coordinator renews its lease. */
  term: z.object({ id: idSchema, witnesses: z.array(witnessSchema.nullable()) }).nullable(),
  /** The terms of other hosts that it vouches for. It takes on a new one only if that host is `connected`. */
  vouchFor: z.array(z.object({ term: idSchema, key: peerKeySchema, connected: z.boolean() })),
  /** Pods that a renewed lease must not thaw, as another copy may be running. */
  stayFrozen: z.array(idSchema),
});
export type LeaseOrders = z.infer<typeof leaseOrdersSchema>;

/** From a host to its witness. A `trial` only tests the way there, and renews nothing. */
export const vouchRequestSchema = z.object({ term: idSchema, trial: z.boolean() });
export type VouchRequest = z.infer<typeof vouchRequestSchema>;

/** For how long after the request was sent; 0 refuses. */
export const vouchAnswerSchema = z.object({ leaseMs: z.number().min(0) });
export type VouchAnswer = z.infer<typeof vouchAnswerSchema>;

/**
 * On Kubernetes, a pod that freezes has a volume mounted here. Its node can tell its processes by that from the moment
 * that they start, with no word from the coordinator.
 */
export function leaseMountOf(node: string, podId: string): string {
  return `/run/muster/lease/${node}/${podId}`;
}
