import { type ControlPlane, noCluster } from '@muster/api';
import type { Runtime } from '@muster/engine';
import type { KubernetesOptions, Lease } from '@muster/kubernetes';
import { type Clock, limits, type Logger, MusterError, nameSchema } from '@muster/model';

const DEFAULT_GRACE_SECONDS = 900;
const SHORTEST_GRACE_SECONDS = 2;

/** Named after the flags. */
export interface KubernetesFlags {
  kubeconfig?: string;
  inCluster?: boolean;
  volcanoPicksChips?: boolean;
  opensandbox?: boolean;
  kubernetesNamespaces?: string[];
  markNodes?: boolean;
  /** As `NAMESPACE/NAME`. */
  lease?: string;
  protect?: boolean;
  protectNamespaces?: string[];
  /** In milliseconds. */
  graceOverTime?: number;
}

function graceSecondsOf(graceOverTime: number | undefined, log: Logger): number {
  const seconds = graceOverTime === undefined ? DEFAULT_GRACE_SECONDS : graceOverTime / 1000;
  if (seconds >= SHORTEST_GRACE_SECONDS && seconds <= limits.graceSeconds) return seconds;
  const range = `from ${SHORTEST_GRACE_SECONDS} to ${limits.graceSeconds} s`;
  log.warn({}, `--grace-over-time must be ${range}, so ${DEFAULT_GRACE_SECONDS} s is used`);
  return DEFAULT_GRACE_SECONDS;
}

/** Undefined unless a flag names a cluster. */
function clusterOf({ kubeconfig, inCluster }: KubernetesFlags): { kubeconfig: string } | 'in-cluster' | undefined {
  if (kubeconfig !== undefined && inCluster)
    throw new MusterError('invalid', 'give --kubeconfig or --in-cluster, not both');
  if (kubeconfig !== undefined) return { kubeconfig };
  return inCluster ? 'in-cluster' : undefined;
}

function confinementOf(flags: KubernetesFlags): KubernetesOptions['confinement'] {
  const { kubernetesNamespaces: namespaces, markNodes = false, protectNamespaces } = flags;
  const outside = protectNamespaces?.find((name) => namespaces?.includes(name) === false);
  if (outside)
    throw new MusterError('invalid', `--protect-namespaces has ${outside}, which --kubernetes-namespaces lacks`);
  return namespaces && { namespaces, marksNodes: markNodes };
}

/** Yields what it has done. */
export async function* leaveKubernetes(flags: KubernetesFlags): AsyncIterable<string> {
  const cluster = clusterOf(flags);
  if (!cluster) throw new MusterError('invalid', 'give --kubeconfig or --in-cluster');
  const { leaveCluster } = await import('@muster/kubernetes');
  yield* leaveCluster(cluster, confinementOf(flags));
}

/** Undefined without `--lease`. Waits until this coordinator holds it. */
export async function acquireLease(
  flags: KubernetesFlags,
  { log, signal }: { log: Logger; signal: AbortSignal | undefined },
): Promise<Lease | undefined> {
  if (flags.lease === undefined) return undefined;
  const cluster = clusterOf(flags);
  if (!cluster) throw new MusterError('invalid', '--lease needs --kubeconfig or --in-cluster');
  const parts = flags.lease.split('/');
  if (parts.length !== 2 || !parts.every((part) => nameSchema.safeParse(part).success)) {
    throw new MusterError('invalid', '--lease must be NAMESPACE/NAME, such as muster/muster');
  }
  const [namespace, name] = parts;
  const kubernetes = await import('@muster/kubernetes');
  const lease = new kubernetes.Lease(cluster, { namespace, name }, log);
  await lease.acquire(signal);
  return lease;
}

/** Undefined unless a flag names a cluster. */
export async function startKubernetes(
  flags: KubernetesFlags,
  { plane: { engine, agents }, clock, log }: { plane: ControlPlane; clock: Clock; log: Logger },
): Promise<(Runtime & { stop(): void }) | undefined> {
  const { volcanoPicksChips, protect = true, protectNamespaces, graceOverTime, opensandbox } = flags;
  const credentials = clusterOf(flags);
  const confinement = confinementOf(flags);
  if (!credentials) {
    if (volcanoPicksChips) throw new MusterError('invalid', '--volcano-picks-chips needs --kubeconfig or --in-cluster');
    if (opensandbox) throw new MusterError('invalid', '--opensandbox needs --kubeconfig or --in-cluster');
    if (protectNamespaces) throw new MusterError('invalid', '--protect-namespaces needs --kubeconfig or --in-cluster');
    if (confinement) throw new MusterError('invalid', '--kubernetes-namespaces needs --kubeconfig or --in-cluster');
    engine.report('no cluster', noCluster());
    return undefined;
  }
  const protection = {
    namespaces: protect ? (protectNamespaces ?? confinement?.namespaces) : [],
    graceSeconds: graceSecondsOf(graceOverTime, log),
  };
  // Loaded here, so that a coordinator without Kubernetes does not pay for its client.
  const { KubernetesRuntime } = await import('@muster/kubernetes');
  const runtime = new KubernetesRuntime(
    { credentials, volcanoPicksChips, protection, confinement, opensandbox },
    {
      engine,
      clock,
      log,
      listings: agents.kubeletListings,
      briefs: agents.briefs,
      agents,
    },
  );
  engine.attach(runtime);
  runtime.start();
  return runtime;
}
