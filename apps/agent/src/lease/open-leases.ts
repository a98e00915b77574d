import type { Logger } from '@muster/model';
import type { HostCheck } from '@muster/probes';
import type { SupervisorOptions } from '@muster/supervisor';
import type { Tools } from '../process/tools.ts';
import { LeaseFile, leasePathsIn } from './lease-file.ts';
import { leaseStoreIn } from './lease-store.ts';
import { keepNodeWatchdog, killKubernetesPod } from './node-watchdog.ts';
import { openPeerPort } from './peer-port.ts';
import { PeerTls } from './peer-tls.ts';

export interface LeaseFlags {
  peerPort?: number;
  kubernetesNode?: string;
}

/** Gives the supervisor what it keeps leases with on this machine. */
export async function openLeases(
  { peerPort: port, kubernetesNode: node }: LeaseFlags,
  host: { dataDir: string; secret: string; tools: Tools; logger: Logger },
): Promise<Pick<SupervisorOptions, 'leases' | 'killKubernetesPod'> & { leaseChecks: HostCheck[] }> {
  const { dataDir, secret, logger } = host;
  const peers = await openPeerPort({ tls: new PeerTls(secret), dataDir, logger, port });
  const store = leaseStoreIn(dataDir, logger);
  // Only root may signal the containers of a kubelet.
  if (node !== undefined && process.getuid?.() !== 0) return { leases: { peers, store }, leaseChecks: [] };
  const freezer = new LeaseFile(leasePathsIn(dataDir).freeze, logger);
  const opened = { leases: { peers, store, freezer }, leaseChecks: [freezer] };
  if (node === undefined) return opened;
  keepNodeWatchdog({ ...host, node });
  return { ...opened, killKubernetesPod: (podId) => killKubernetesPod(node, podId) };
}
