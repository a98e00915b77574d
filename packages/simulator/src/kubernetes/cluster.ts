import type { ControlPlane, EngineOptions } from '@muster/engine';
import { type ApiClient, KubernetesRuntime } from '@muster/kubernetes';
import { randomWorld } from '../random-world.ts';
import type { Dice } from '../random.ts';
import type { Lifetime } from '../world/lifetime.ts';
import type { MachineSpec } from '../world/machine.ts';
import { ProcessTable } from '../world/process-table.ts';
import { simulatedRunner } from '../world/runner.ts';
import type { Tampering } from '../world/tampering.ts';
import { type Blame, World } from '../world/world.ts';
import { ApiServer } from './api-server.ts';
import { Kubelet } from './kubelet.ts';
import { keyOf, type ObjectEvent, type Pod } from './objects.ts';
import { startVolcano } from './volcano.ts';

/** These are logged as errors, though they are the API server's. */
const FAILED_CALL = /^cannot (read|create) the PodGroup/;

export interface ClusterTampering extends Tampering {
  api?(client: ApiClient): ApiClient;
  /** Whether an agent says that no process of a pod is left, given the truth. */
  isPodGone?: (truth: boolean) => boolean;
}

/** A world whose hosts are all nodes of one Kubernetes cluster. */
export class Cluster extends World {
  readonly server: ApiServer;
  readonly kubelets = new Map<string, Kubelet>();
  /** The pods that were deleted or turned away by someone other than Muster. */
  readonly meddledPods = new Set<string>();
  /** The nodes that have at some time been closed to new pods. */
  readonly #closedNodes = new Set<string>();
  /** Those of them that have been shown as not ready. */
  readonly #unreadyNodes = new Set<string>();
  readonly #tampering: ClusterTampering;

  constructor(dice: Dice, tampering: ClusterTampering) {
    const { settings, machines } = randomWorld(dice);
    const asNode = (spec: MachineSpec): MachineSpec => ({
      ...spec,
      facts: { ...spec.facts, kubernetesNode: spec.name },
      agentOptions: (agent) => ({
        // The machine's processes are the kubelet's.
        runner: simulatedRunner(new ProcessTable(this, spec.name), agent),
        isKubernetesPodGone: (uid) => {
          const truth = this.kubelets.get(spec.name)?.isPodGone(uid) ?? false;
          return tampering.isPodGone?.(truth) ?? truth;
        },
      }),
    });
    super(dice, { settings, machines: machines.map(asNode) }, tampering);
    this.#tampering = tampering;
    const volcano = dice.chance(0.5) ? (['podgroups'] as const) : [];
    this.server = new ApiServer(this, ['pods', 'nodes', 'configmaps', 'services', 'events', ...volcano]);
    const { objects } = this.server;
    for (const machine of this.machines) {
      const kubelet = new Kubelet(this, objects, machine);
      kubelet.onRejection = (podId) => this.meddledPods.add(podId);
      this.kubelets.set(machine.name, kubelet);
    }
    if (volcano.length > 0) startVolcano(this, objects);
    objects.listen((event) => this.#objectChanged(event));
    this.listen((event) => {
      if (event.type === 'poweredOff' || event.type === 'agentStarted') this.kubelets.get(event.host)?.look();
    });
  }

  override startPlane(options: EngineOptions & { clock: Lifetime }): ControlPlane {
    const plane = super.startPlane(options);
    const { engine, agents } = plane;
    const runtime = new KubernetesRuntime(
      { credentials: 'in-cluster', protection: { namespaces: undefined, graceSeconds: 900 } },
      {
        ...options,
        engine,
        log: {
          ...options.log,
          error: (fields, message) => FAILED_CALL.test(message) || options.log.error(fields, message),
        },
        askAgent: (pod, uid) => agents.findKubernetesPod(pod, uid),
        connect: (mayWrite) => {
          const client = this.server.clientOf(options.clock, mayWrite);
          return this.#tampering.api?.(client) ?? client;
        },
      },
    );
    engine.attach(runtime);
    runtime.start();
    return plane;
  }

  /** Leaves out what Kubernetes hosts do not take. */
  override fit<T>(spec: T): T {
    const { template, recovery } = spec as { template: { chips: number }; recovery?: object };
    return {
      ...spec,
      template: { ...template, image: 'trainer', chips: Math.ceil(template.chips), preload: false },
      ...(recovery && { recovery: { ...recovery, onDisconnect: 'keep' } }),
    };
  }

  override explains({ reason, podId, host }: Blame): boolean {
    if (reason === 'NodeUnhealthy')
      return this.#unreadyNodes.has(host) && (this.stored.hosts.get(host)?.nodeWord?.state ?? 'Ready') !== 'Ready';
    if (reason !== 'PodDeleted') return false;
    const pod = this.stored.pods.get(podId);
    // A spare was warm as a placeholder, before the pod that takes its place started.
    const isUnstarted = !pod?.warmAt || pod.state === 'starting';
    return this.meddledPods.has(podId) || (this.#closedNodes.has(host) && isUnstarted);
  }

  #objectChanged({ plural, type, object }: ObjectEvent): void {
    const { spec, status, metadata } = object as Pod;
    const state = [status?.phase, spec?.nodeName, metadata?.deletionGracePeriodSeconds].filter(
      (each) => each !== undefined,
    );
    this.emit({ type: 'noted', text: `${type} ${plural} ${keyOf(metadata)} ${state.join(' ')}` });
    if (plural === 'pods') this.kubelets.get(spec?.nodeName ?? '')?.look();
    if (plural === 'configmaps') for (const kubelet of this.kubelets.values()) kubelet.look();
    const node = plural === 'nodes' ? this.server.objects.get('nodes', metadata) : undefined;
    const isUnready = node?.status?.conditions?.some((each) => each.type === 'Ready' && each.status !== 'True');
    if (isUnready) this.#unreadyNodes.add(metadata?.name ?? '');
    if (isUnready || node?.spec?.unschedulable) this.#closedNodes.add(metadata?.name ?? '');
  }
}
