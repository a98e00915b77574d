import type { Logger } from '@muster/model';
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
): Promise<Pick<SupervisorOptions, 'leases' | 'killKubernetesPod'>> {
  const { dataDir, secret, logger } = host;
  const peers = await openPeerPort({ tls: new PeerTls(secret), dataDir, logger, port });
  const store = leaseStoreIn(dataDir, logger);
  // Only root may signal the containers of a kubelet.
  if (node !== undefined && process.getuid?.() !== 0) return { leases: { peers, store } };
  const leases = { peers, store, freezer: new LeaseFile(leasePathsIn(dataDir).freeze, logger) };
  if (node === undefined) return { leases };
  keepNodeWatchdog({ ...host, node });
  return { leases, killKubernetesPod: (podId) => killKubernetesPod(node, podId) };
}
