// What is stored of a Kubernetes cluster.
import type { Level } from '@muster/model';

export interface Taint {
  readonly key: string;
  readonly value: string;
  readonly effect: string;
}

/** Someone else's pod that has chips open. One that is forced out of Kubernetes runs on, so only its host can free them. */
export interface OtherPod {
  /** Under which the host's agent reports its end. */
  readonly id: string;
  readonly uid: string;
  /** As its annotation names them, since the host may not have read them all yet. */
  readonly chipNames: string;
  /** Whether the API server still has it. */
  readonly listed: boolean;
}

/** A host's Node. */
export interface NodeRecord {
  /** Why it takes no pod at all, worded to follow "3 hosts". */
  readonly problem: string | null;
  /** The coordinator cannot list the cluster, so there may be pods that it does not know. */
  readonly unseen?: true;
  /** The only ones in which the coordinator may start pods, if it is confined. */
  readonly namespaces?: readonly string[];
  readonly labels: Readonly<Record<string, string>>;
  /** Only those that keep pods away. */
  readonly taints: readonly Taint[];
  /** The extended resource under which its chips are requested. */
  readonly chipResource: string | null;
  /** Its device plugin decides which chips a pod gets and does not say, so a pod's chip ids only count them. */
  readonly picksChips: boolean;
  /** What other people's pods hold, and what the kubelet does not offer. */
  readonly taken: { readonly chips: readonly number[]; readonly milliCpu: number; readonly memoryMiB: number };
  /** Those of the taken chips that other people's pods are known to have been given. */
  readonly givenToOthers?: readonly number[];
  /** Of each other resource that it has, such as `rdma/ib`: how much is there for Muster's pods. */
  readonly others?: Readonly<Record<string, number>>;
  /** The Node offers none of its chips whole, as when MIG has split them all or the device plugin is missing. */
  readonly offersNoChips?: true;
  /** How many of Muster's pods the kubelet would admit. */
  readonly podLimit: number;
}

/** The Kubernetes pod that was last seen standing for a pod. */
export interface PodObjectRecord {
  readonly uid: string;
  /** It only holds a spare's place. */
  readonly placeholder: boolean;
  /** When it was first seen to be deleted. Until then the kubelet knows nothing of a stop, so no clock runs. */
  readonly deletedAt: number | null;
  /** Its chips are those that Volcano chose. */
  readonly chipsReadBack: boolean;
}

/** What Kubernetes and the device plugin say of a host's node. */
export interface NodeStatus {
  readonly name: string;
  /** A node that is not ready is `Suspect` until its clock and the breaker let it be `NotReady`. */
  readonly state: 'Ready' | 'Suspect' | 'NotReady' | 'Gone';
  readonly switchFailed: boolean;
}

/** A fault that the device plugin reports on a chip. */
export interface PluginFault {
  readonly level: Level;
  /** May be empty. */
  readonly code: string;
  /** `link` is the chip's own network, and `switch` the node's. */
  readonly part: 'chip' | 'link' | 'switch';
}

/** The Kubernetes object that a record follows. */
export interface Source {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
  /** For its PodGroups. A pool or a claim keeps none. */
  readonly annotations: Readonly<Record<string, string>>;
}
