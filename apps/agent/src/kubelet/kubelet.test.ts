import { randomUUID } from 'node:crypto';
import { renameSync } from 'node:fs';
import type { KubeletListing } from '@muster/model';
import { expect, onTestFinished, test, vi } from 'vitest';
import { TestMachine, until } from '../../../../packages/probes/src/test-machine.ts';
import { servePodResources } from '../../../../test/beds/kubelet-services.mjs';
import { examineKubelet } from './examine.ts';
import { NodeKubelet } from './kubelet.ts';

const GPU = 'nvidia.com/gpu';
const CHECKPOINT = 'var/lib/kubelet/device-plugins/kubelet_internal_checkpoint';
const VOLUME = `pods/${randomUUID()}/volumes/kubernetes.io~projected/token`;
const podWith = (container: object, name = 'web') => ({ name, namespace: 'shop', containers: [container] });
const given = (resource: string, ...ids: string[]) => ({ devices: [{ resource, ids }] });
const claimed = (driver: string, name: string) => ({ claims: [{ name: 'c', devices: [{ driver, pool: 'n', name }] }] });

async function start(state: object, folder = 'var/lib/kubelet', host = new TestMachine()) {
  const serve = () => servePodResources(host.path(`${folder}/pod-resources/kubelet.sock`), state);
  const stop = await serve();
  const kubelet = new NodeKubelet(host.root, host.machine);
  onTestFinished(() => {
    kubelet.close();
    stop();
  });
  return { host, kubelet, serve, stop };
}

function runKubelet(host: TestMachine, rootDir: string, cgroup = '/system.slice/kubelet.service') {
  const cmdline = `kubelet\0--root-dir=${rootDir}\0`;
  const files = { comm: 'kubelet\n', status: 'Uid:\t0\t0\n', cgroup: `0::${cgroup}\n`, cmdline };
  for (const [name, text] of Object.entries(files)) host.write(`proc/77/${name}`, text);
}

function follow(kubelet: NodeKubelet): KubeletListing[] {
  const listings: KubeletListing[] = [];
  onTestFinished(kubelet.watch((listing) => listings.push(listing)));
  return listings;
}

test.each([
  ['a GPU by UUID', given(GPU, 'GPU-b', 'GPU-a'), [{ id: 'GPU-a' }, { id: 'GPU-b' }]],
  ['a GPU by index', given(GPU, '3'), [{ id: '3' }]],
  ['a renamed resource', given('nvidia.com/a100', 'GPU-a'), [{ id: 'GPU-a' }]],
  ['replicas', given(GPU, 'GPU-a::0', 'GPU-a::3'), [{ id: 'GPU-a', shared: true }]],
  ['a MIG instance', given('nvidia.com/mig-1g.5gb', 'MIG-y'), [{ id: 'MIG-y', uuid: 'GPU-b', shared: true }]],
  ['a replica of one', given(GPU, 'MIG-x::1'), [{ id: 'MIG-x', uuid: 'GPU-a', shared: true }]],
  ['one of an old driver', given(GPU, 'MIG-GPU-c/1/0'), [{ id: 'MIG-GPU-c/1/0', uuid: 'GPU-c', shared: true }]],
  ["Google's name for a GPU", given(GPU, 'nvidia5/vgpu1'), [{ id: 'nvidia5', uuid: 'GPU-a', shared: true }]],
  ['a claimed GPU', claimed('gpu.nvidia.com', 'gpu-5'), [{ id: 'gpu-5', uuid: 'GPU-a' }]],
  [
    'a claimed instance',
    claimed('gpu.nvidia.com', 'gpu-5-mig-1g5gb-19-0'),
    [{ id: 'gpu-5-mig-1g5gb-19-0', uuid: 'GPU-a', shared: true }],
  ],
  ['a TPU by its VFIO group', given('google.com/tpu', '0'), [{ id: '0', uuid: 'pci-0000:00:05' }]],
  ['a TPU 7x by its slot', given('google.com/tpu', '0000:00:05'), [{ id: '0000:00:05', uuid: 'pci-0000:00:05' }]],
  ['a claimed TPU', claimed('tpu.google.com', '9'), [{ id: '9', uuid: 'pci-0000:00:04' }]],
  ['an NPU', given('huawei.com/Ascend910', 'Ascend910-2'), [{ id: 'Ascend910-2' }]],
  ['a network adapter', given('nvidia.com/hostdev', '0000:08:00.2'), []],
])('the kubelet lists %s', async (_what, container, expected) => {
  const { host, kubelet } = await start({ pods: [podWith(container)] });
  host.write('proc/driver/nvidia/gpus/0000:3b:00.0/information', 'GPU UUID: \t GPU-a\nDevice Minor: \t 5\n');
  host.tool(
    'nvidia-smi',
    `echo 'GPU 0: A100 (UUID: GPU-a)
  MIG 1g.5gb Device 0: (UUID: MIG-x)
GPU 1: A100 (UUID: GPU-b)
  MIG 1g.5gb Device 0: (UUID: MIG-y)'`,
  );
  host.vfioTpu('0000:00:04.0', '0x006f', 9);
  host.vfioTpu('0000:00:05.0', '0x006f', 0);
  const { pods, allocatable } = await kubelet.list();
  expect(pods).toMatchObject([{ namespace: 'shop', name: 'web' }]);
  expect(pods?.[0]?.devices.map(({ resource: _resource, ...device }) => device)).toEqual(expected);
  expect(allocatable).toBeUndefined();
});

test('nvidia-smi is not asked again about an instance that it does not know', async () => {
  const { host, kubelet } = await start({ pods: [podWith(given(GPU, 'MIG-z'))] });
  host.tool('nvidia-smi', 'exit 9');
  await kubelet.list();
  expect((await kubelet.list()).pods?.[0]?.devices).toEqual([{ resource: GPU, id: 'MIG-z', shared: true }]);
  expect(host.lines('nvidia-smi.calls')).toEqual(['-L']);
});

test("a pod's UID comes from the kubelet's checkpoint, unless that cannot be read", async () => {
  const { host, kubelet } = await start({ pods: [podWith(given(GPU, 'GPU-a::1'))] });
  const entries = ['GPU-a::0', 'GPU-a::1'].map((id) => ({
    PodUID: randomUUID(),
    ResourceName: GPU,
    DeviceIDs: { 0: [id] },
  }));
  host.write(CHECKPOINT, JSON.stringify({ Data: { PodDeviceEntries: entries } }));
  expect((await kubelet.list()).pods).toMatchObject([{ uid: entries[1]?.PodUID }]);
  host.write(CHECKPOINT, '{"Data":');
  expect((await kubelet.list()).pods).toMatchObject([{ name: 'web', uid: undefined }]);
});

test.each<[string, string, (host: TestMachine) => void]>([
  ['of k0s', 'var/lib/k0s/kubelet', () => {}],
  ['of MicroK8s', 'var/snap/microk8s/common/var/lib/kubelet', () => {}],
  ["behind a link that is the host's own", 'data/kubelet', (host) => host.link('var/lib/kubelet', '/data/kubelet')],
  ['that its flag names', 'srv/k 8', (host) => runKubelet(host, '/srv/k 8')],
  [
    "that only its pods' mounts show",
    'srv/k 8',
    (host) => host.write('proc/1/mountinfo', `9 1 0:5 / /srv/k\\0408/${VOLUME} rw shared:2 - tmpfs tmpfs rw\n`),
  ],
])('the socket is found in a folder %s', async (_which, folder, prepare) => {
  const { host, kubelet } = await start({ pods: [], allocatable: given(GPU, 'GPU-a').devices }, folder);
  prepare(host);
  expect(await kubelet.list()).toEqual({ pods: [], allocatable: [{ resource: GPU, id: 'GPU-a' }] });
});

test.each<[string, (host: TestMachine) => void]>([
  // One on the host's network can put any name there.
  ["a socket's name", (host) => host.write('proc/1/net/unix', '0: 2 0 10000 1 01 31 /theirs/pod-resources/1\n')],
  ["a process's name", (host) => runKubelet(host, '/theirs', `/kubepods/pod${randomUUID()}/0f3a`)],
])('a pod cannot pass for the kubelet by %s', async (_how, pretend) => {
  const { host, kubelet } = await start({ pods: [] });
  await start({ pods: [podWith({})] }, 'theirs', host);
  pretend(host);
  expect(await kubelet.list()).toEqual({ pods: [] });
});

test('a kubelet that stops is said to, and is followed again when it is back', async () => {
  const { kubelet, serve, stop } = await start({ pods: [] });
  expect((await kubelet.list()).pods).toEqual([]);
  stop();
  await until(async () => (await kubelet.list()).trouble?.includes('no socket was found'));
  onTestFinished(await serve());
  expect((await kubelet.list()).pods).toEqual([]);
});

test('a new checkpoint brings a listing ahead of the next poll', async () => {
  const state = { pods: [] as object[] };
  const { host, kubelet } = await start(state);
  for (const name of [CHECKPOINT, 'var/lib/kubelet/pods/none']) host.write(name, '');
  const timers = vi.spyOn(globalThis, 'setTimeout');
  onTestFinished(() => timers.mockRestore());
  const listings = follow(kubelet);
  await until(() => listings.length > 0);
  // Without its poll, only the sign can bring another.
  for (const [at, [, ms]] of timers.mock.calls.entries()) if (ms === 5000) clearTimeout(timers.mock.results[at]?.value);
  state.pods = [podWith(given(GPU, 'GPU-a'))];
  renameSync(host.path(CHECKPOINT), host.path(`${CHECKPOINT}.old`));
  await expect.poll(() => listings.at(-1)?.pods, { timeout: 20_000 }).toMatchObject([{ name: 'web' }]);
});

test('doctor warns on a node whose kubelet cannot be asked, and says nothing on other hosts', async () => {
  const host = new TestMachine();
  const flags = { vendor: 'auto', hostRoot: host.root, probeTimeout: 1000 } as const;
  expect(await examineKubelet(flags, host)).toEqual([]);
  expect(await examineKubelet({ ...flags, kubernetesNode: 'a' }, host)).toMatchObject([
    { status: 'warning', text: expect.stringContaining(host.path('var/lib/kubelet/pod-resources/kubelet.sock')) },
  ]);
  await start({ pods: [podWith({})] }, undefined, host);
  expect(await examineKubelet(flags, host)).toMatchObject([{ status: 'ok', text: expect.stringContaining('1 pod') }]);
});
