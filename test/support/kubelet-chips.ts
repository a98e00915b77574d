// Which chips a real kubelet's pods get. These come last in their file, as they give the host other chips.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { NodeKubelet } from '../../apps/agent/src/kubelet/kubelet.ts';
import { realMachine } from '../../packages/probes/src/machine.ts';
import { startDevicePlugin } from '../beds/kubelet-services.mjs';
import type { KubernetesBed } from '../beds/kubernetes.mjs';
import { type Cluster, job, until } from './cluster.mjs';
import { CORE } from './kubernetes-fixture.ts';

const GPU = 'nvidia.com/gpu';
const EIGHT = [0, 1, 2, 3, 4, 5, 6, 7];
const PATIENCE_MS = 90_000;

interface Setting {
  bed: KubernetesBed;
  cluster: Cluster;
  host: string;
  template: { image: string; podTemplate: { spec: object } };
}

export function kubeletChips(setting: () => Setting): void {
  test('a program whose scheduler picked other chips starts with those in its variables and its rank table', async () => {
    const { bed, cluster, host, template } = setting();
    const podTemplate = { spec: { ...template.podTemplate.spec, schedulerName: 'picks-chips' } };
    const script = 'echo "$MUSTER_CHIPS $ASCEND_VISIBLE_DEVICES"; cat "$MUSTER_RANK_TABLE"';
    await cluster.apply(job('picked', { ...template, podTemplate, chips: 2, script }));
    const isOurs = ({ spec }) => spec.schedulerName === 'picks-chips';
    const { metadata } = await until('its pod', async () => (await bed.list(`${CORE}/pods`)).find(isOurs));
    const names = 'Ascend910-5,Ascend910-7';
    expect(metadata.annotations['huawei.com/AscendReal']).not.toBe(names);
    const binding = { name: metadata.name, annotations: { 'huawei.com/Ascend910': names } };
    await bed.api('POST', `${CORE}/pods/${metadata.name}/binding`, { metadata: binding, target: { name: host } });

    const status = await cluster.jobReaches('picked', { phase: 'Succeeded' }, PATIENCE_MS);
    expect(status).toMatchObject({ attempt: 1, pods: [{ chips: [5, 7] }] });
    const [variables, table] = (await cluster.podLog(metadata.name)).split('\n');
    expect(variables).toBe(`5,7 ${names}`);
    const device = [{ device_id: '5' }, { device_id: '7' }];
    expect(JSON.parse(table)).toMatchObject({ status: 'completed', server_list: [{ device }] });
    const { metadata: shown } = await bed.api('GET', `${CORE}/pods/${metadata.name}`);
    expect(shown.annotations['huawei.com/AscendReal']).toBe(names);
  });

  test('one bad GPU of eight moves one pod of eight, and the other seven stay usable', async () => {
    const { bed, cluster, host, template } = setting();
    // The kubelet's --root-dir is not the usual one, and the agent is not told of it.
    const hostRoot = `/proc/${readFileSync(join(bed.box.dir, 'pid'), 'utf8').trim()}/root`;
    const plugin = await startDevicePlugin(`${hostRoot}/var/lib/kubelet/device-plugins`, GPU, EIGHT.map(String));
    onTestFinished(plugin.stop);
    await cluster.kill(cluster.agents.get(host).process);
    await cluster.delete('hosts', host);
    const args = ['--simulate', 'h100:8', '--kubernetes-node', host, '--host-root', hostRoot];
    await cluster.addHost(host, { args, dataDir: join(cluster.dir, 'gpus') });
    const conditions = async () => (await cluster.get('hosts', host)).status.conditions;
    await expect.poll(conditions, { timeout: 30_000 }).toEqual([]);

    /** The GPU that the container says it has, once Muster says the same. */
    async function gpuOf(name: string, attempt = 1): Promise<number> {
      const { pods } = await cluster.jobReaches(name, { phase: 'Running', attempt, retriesLeft: 3 }, PATIENCE_MS);
      const [, id] = await until('its output', async () => /has (\d)/.exec(await cluster.podLog(pods[0].name)));
      const chips = async () => (await cluster.get('jobs', name)).status.pods[0].chips;
      await expect.poll(chips, { timeout: 30_000 }).toEqual([Number(id)]);
      return Number(id);
    }

    const names = EIGHT.map((at) => `gpu${at}`);
    const script = `trap 'exit 0' TERM; echo "has $DEVICES"; sleep 600 & wait`;
    await cluster.apply(
      ...names.map((name) => job(name, { ...template, chips: 1, script, recovery: { mode: 'force' } })),
    );
    const held = await Promise.all(names.map((name) => gpuOf(name)));
    expect(held.toSorted((a, b) => a - b)).toEqual(EIGHT);
    // The UIDs come from a file of the kubelet's own, whose format may change.
    const kubelet = new NodeKubelet(hostRoot, realMachine(hostRoot));
    const { pods: listed } = await kubelet.list();
    kubelet.close();
    const objects = (await bed.list(`${CORE}/pods`)).filter(({ metadata }) => metadata.name.startsWith('gpu'));
    expect(listed?.flatMap(({ uid }) => uid ?? [])).toEqual(objects.map(({ metadata }) => metadata.uid));

    const [struck, leaving, ...others] = names;
    await cluster.api('POST', `hosts/${host}/faults`, { chip: held[0], code: 'XID79' });
    await cluster.jobReaches(struck, { phase: 'Recovering', reason: /short of free chips/ }, PATIENCE_MS);
    // Until now only Muster knew.
    plugin.setUnhealthy(String(held[0]));
    const offered = async () => (await bed.api('GET', `/api/v1/nodes/${host}`)).status.allocatable[GPU];
    await until('the Node to offer seven', async () => (await offered()) === '7');
    await cluster.delete('jobs', leaving);
    expect(await gpuOf(struck, 2)).toBe(held[1]);
    expect(await Promise.all(others.map((name) => gpuOf(name)))).toEqual(held.slice(2));
  });
}
