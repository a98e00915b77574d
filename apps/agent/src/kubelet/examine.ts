import { count } from '@muster/model';
import type { Finding, ProbeContext } from '@muster/probes';
import { installedFlag } from '@muster/service';
import type { ProbeFlags } from '../options.ts';
import { NodeKubelet } from './kubelet.ts';

/** For `doctor`. */
export async function examineKubelet(flags: ProbeFlags, { root, machine }: ProbeContext): Promise<Finding[]> {
  const node = flags.kubernetesNode ?? installedFlag('muster-agent', '--kubernetes-node');
  if (node === undefined && !machine.exists('/var/lib/kubelet')) return [];
  const kubelet = new NodeKubelet(root, machine);
  const { pods, allocatable = [], trouble } = await kubelet.list();
  kubelet.close();
  if (pods)
    return [
      {
        status: 'ok',
        text: `it lists ${count(pods.length, 'pod')}, and ${count(allocatable.length, 'healthy device')}`,
      },
    ];
  const cost = 'one bad GPU or TPU will move every pod that has chips here';
  return [{ status: 'warning', text: `it cannot be asked which chips its pods have, so ${cost}: ${trouble}` }];
}
