import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { ApiProxy } from '../beds/api-proxy.mjs';
import { installChart } from '../beds/chart.mjs';
import { KubernetesBed } from '../beds/kubernetes.mjs';
import { pathOfPod, SimulatedKubelets } from '../beds/simulated-kubelets.mjs';
import { Cluster, job, until } from './cluster.mjs';

export const CORE = '/api/v1/namespaces/default';

/** A job for simulated kubelets, which run nothing. */
export function containerJob(name: string, fields: object = {}) {
  return job(name, { image: 'example.invalid/train:1', ...fields });
}

/** One control plane for the tests of a file. Returns how to give each a coordinator and nodes of its own. */
export function sharedControlPlane(chartFlags = '') {
  let chartToken: string;
  let bed: KubernetesBed;
  let kubelets: SimulatedKubelets;
  beforeAll(async () => {
    bed = await KubernetesBed.start({ controllerManager: false });
    chartToken = await installChart(bed, chartFlags);
    await bed.startControllerManager();
    kubelets = new SimulatedKubelets(bed);
  });
  afterAll(async () => {
    await kubelets?.stop();
    await bed?.stop();
  });

  const pods = (selector = '') => bed.list(`${CORE}/pods?labelSelector=${selector}`);

  /** The coordinator reaches the API server through `proxy`, as the chart's service account. Each host has a Node of its name. */
  async function startFleet(hosts: string[], { serveArgs = [] as string[], limited = false } = {}) {
    const proxy = await ApiProxy.start(bed);
    const token = limited ? bed.limitedToken : chartToken;
    const kubeconfig = bed.writeKubeconfig('proxy.kubeconfig', { port: proxy.port, token });
    const cluster = await Cluster.start({
      serveArgs: ['--kubeconfig', kubeconfig, '--lost-after', '10m', ...serveArgs],
    });
    onTestFinished(async ({ task }) => {
      if (task.result?.state === 'fail') console.error(cluster.log('coordinator'));
      await cluster.stop();
      proxy.close();
      kubelets.nodes.clear();
      await bed.api('DELETE', `${CORE}/pods`, { gracePeriodSeconds: 0 });
      await bed.api('DELETE', '/api/v1/nodes');
      await bed.api('DELETE', `${CORE}/configmaps?labelSelector=muster.dev/job`);
    });

    async function addHost(name: string, { chips = '910b:8', ...node }: Record<string, unknown> = {}) {
      await bed.addNode(name, node);
      kubelets.nodes.add(name);
      // Under the default root, the agent would take any kubelet on this machine for its node's.
      const resources = ['--cpu', '192', '--memory', '1Ti', '--host-root', cluster.dir];
      cluster.startAgent(name, { args: ['--simulate', chips, '--kubernetes-node', name, ...resources] });
      await cluster.reaches('hosts', name, limited ? { state: 'Ready' } : { schedulable: true });
    }
    await Promise.all(hosts.map((name) => addHost(name)));

    /** Waits until the job has that many live Kubernetes pods, and returns them by rank. */
    const podsOf = (name: string, count: number) =>
      until(`${count} pods of ${name}`, async () => {
        const live = (await pods(`muster.dev/job=${name}`)).filter(
          ({ metadata, status }) => !metadata.deletionTimestamp && status.phase !== 'Failed',
        );
        const rankOf = ({ metadata }) => Number(metadata.labels['muster.dev/rank']);
        return live.length === count && live.sort((a, b) => rankOf(a) - rankOf(b));
      });
    const forceDelete = (pod) => bed.api('DELETE', pathOfPod(pod), { gracePeriodSeconds: 0 });
    return { bed, kubelets, proxy, cluster, addHost, pods, podsOf, forceDelete };
  }
  return { startFleet, bed: () => bed };
}

/** The variables of a pod's first container; one from the downward API is shown as its source. */
export function variablesOf({ spec }) {
  return Object.fromEntries(spec.containers[0].env.map(({ name, value, valueFrom }) => [name, valueFrom ?? value]));
}
