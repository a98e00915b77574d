// What is stored of a Kubernetes cluster.
import type { HostCondition, Level, NodeTerm } from '@muster/model';

export interface Taint {
  readonly key: string;
  readonly value: string;
  readonly effect: string;
}

/** The chips that the kubelet says a pod was given. */
export interface FoundChips {
  readonly ids: readonly number[];
  /** It has only replicas or parts of them, or it is not known which, so others may have them too. */
  readonly shared?: true;
  /** They were its placeholder's. */
  readonly placeholder?: true;
}

/** Someone else's pod that has chips open. One that is forced out of Kubernetes runs on, so only its host can free them. */
export interface OtherPod {
  /** Under which the host's agent reports its end. */
  readonly id: string;
  readonly uid: string;
  /** As its annotation names them, since the host may not have read them all yet. */
  readonly chipNames: string;
  /** For one that has no such annotation. */
  readonly found?: FoundChips;
  /** Nothing has said which chips it has. */
  readonly unnamed?: true;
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
  /** Its device plugin decides which chips a pod gets, so until those are found, a pod's chip ids only count them. */
  readonly picksChips: boolean;
  /** The chips that such a plugin calls healthy. Undefined if the kubelet does not tell. */
  readonly allocatable?: readonly number[];
  /** Those of them that it may give to the next pod. */
  readonly mayHandOut?: readonly number[];
  /** Its agent has yet to give the kubelet's listing, as after either has restarted. */
  readonly awaitsListing?: true;
  /** What its agent cannot see. */
  readonly notes?: readonly HostCondition[];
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

/** Where the scheduler would not bind a job's or a pool's pods. */
export interface Exclusions {
  /** What it last said. */
  readonly message: string;
  /** How many of the pods it took on each host where it refused one. */
  readonly hosts: readonly { readonly host: string; readonly most: number }[];
  /** How many any host takes. With 0, the owner sits out. */
  readonly mostPerHost?: number;
  /** As admission left it. */
  readonly nodeSelector?: Readonly<Record<string, string>>;
  /** No node is known to take the pods, so nobody gives way for them. */
  readonly inDoubt: boolean;
  /** When the doubt ends. In a full cluster, only preempting can show that a node would now take them. */
  readonly doubtUntil?: number | undefined;
  /** When every host may be tried again; null once it may. */
  readonly until: number | null;
  /** How often they have lapsed so. */
  readonly round: number;
}

export interface VolumeReach {
  readonly claim: string;
  /** The nodes that can mount its volume. Left out if any can, or it has none yet. */
  readonly terms?: readonly NodeTerm[] | undefined;
}

/** What Kubernetes has shown of where a job's or a pool's pods can go. */
export interface Bounds {
  readonly exclusions?: Exclusions | undefined;
  readonly volumes?: readonly VolumeReach[];
}

/** The Kubernetes pod that was last seen standing for a pod. */
export interface PodObjectRecord {
  readonly uid: string;
  /** It only holds a spare's place. */
  readonly placeholder: boolean;
  /** When it was first seen to be deleted. Until then the kubelet knows nothing of a stop, so no clock runs. */
  readonly deletedAt: number | null;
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
