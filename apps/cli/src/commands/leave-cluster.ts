import type { KubernetesFlags } from '@muster/coordinator';
import { parseNamespaces } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import { print } from '../output.ts';

export function addLeaveCluster(program: CliCommand): void {
  program
    .command('leave-cluster')
    .description("once its coordinator has stopped, remove Muster's node marks and disruption budgets from Kubernetes")
    .option('--kubeconfig <file>', 'of that cluster')
    .option('--in-cluster', "use this pod's service account")
    .option('--kubernetes-namespaces <names>', 'write only in these, joined by commas', parseNamespaces)
    .option('--mark-nodes', 'with --kubernetes-namespaces, still write to Nodes')
    .action(async (flags: KubernetesFlags) => {
      const { leaveKubernetes } = await import('@muster/coordinator');
      for await (const line of leaveKubernetes(flags)) await print([line]);
    });
}
