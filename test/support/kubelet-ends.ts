// What only the node can tell of a pod that was forced out of the API server, under a real kubelet that has not heard.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import type { KubernetesBed } from '../beds/kubernetes.mjs';
import { Cluster, job, until } from './cluster.mjs';
import { CORE } from './kubernetes-fixture.ts';

const PATIENCE_MS = 25_000;

interface Setting {
  bed: KubernetesBed;
  cluster: Cluster;
  host: string;
  template: { image: string; podTemplate: { spec: object } };
}

export function kubeletEnds(setting: () => Setting) {
  test('an agent names the pods that run or may yet start, though neither Kubernetes nor the database has them', async () => {
    const { bed, cluster, host, template } = setting();
    const common = { chips: 1, recovery: { onDisconnect: 'keep', restart: 'never' } };
    const spec = {
      ...template.podTemplate.spec,
      containers: [{ imagePullPolicy: 'Never', volumeMounts: [{ name: 'late', mountPath: '/late' }] }],
      volumes: [{ name: 'late', configMap: { name: 'not-yet' } }],
    };
    await cluster.apply(
      job('runs', { ...template, ...common }),
      job('waits', { ...template, ...common, podTemplate: { spec } }),
    );
    const [runs] = (await cluster.jobReaches('runs', { phase: 'Running' }, PATIENCE_MS)).pods;
    const [waits] = (await cluster.jobReaches('waits', { attempt: 1 }, PATIENCE_MS)).pods;
    await until('earlier pods to go', async () => (await bed.list(`${CORE}/pods`)).length === 2, PATIENCE_MS);
    const identities = 'ls kubelet/pods/*/volumes/*downward-api/muster-identity/name | wc -l';
    await until('both pods to be admitted', async () => Number(await bed.box.sh(identities)) === 2, PATIENCE_MS);

    const hostRoot = `/proc/${readFileSync(join(bed.box.dir, 'pid'), 'utf8').trim()}/root`;
    await bed.box.sh('kill -STOP $(<kubelet.pid)');
    const fresh = await Cluster.start({ serveArgs: ['--kubeconfig', bed.kubeconfig, '--observe-only'] });
    onTestFinished(() => fresh.stop());
    const phases = async () =>
      Object.fromEntries((await fresh.list('pods')).map(({ metadata, status }) => [metadata.name, status.phase]));
    try {
      for (const { name } of [runs, waits]) await bed.api('DELETE', `${CORE}/pods/${name}`, { gracePeriodSeconds: 0 });
      await fresh.addHost(host, { args: ['--simulate', '910b:8', '--kubernetes-node', host, '--host-root', hostRoot] });
      await until('both pods to be named', async () => Object.keys(await phases()).length === 2, PATIENCE_MS);
      // The agent is asked twice a second whether they have ended.
      await sleep(1500);
      expect(await phases()).toEqual({ [runs.name]: 'Pending', [waits.name]: 'Pending' });
    } finally {
      await bed.box.sh('kill -CONT $(<kubelet.pid)');
    }
    await until('both pods to end', async () => !Object.values(await phases()).includes('Pending'), PATIENCE_MS);
  });
}
