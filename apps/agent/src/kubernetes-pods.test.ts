import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { podUidsIn } from './kubelet/places.ts';
import { podFolders } from './kubernetes-pods.ts';

const UID = '1b4e28ba-2fa1-41d2-883f-0016d3cca427';

test.each([
  ['cgroupfs', `4:memory:/kubepods/burstable/pod${UID}/0f3a`, [UID]],
  ['systemd', `0::/kubepods.slice/kubepods-pod${UID.replaceAll('-', '_')}.slice/cri-containerd-0f3a.scope`, [UID]],
  ["another pod's cgroup namespace", `0::/../../pod${UID}/0f3a`, [UID]],
  ['a service', '0::/system.slice/podman.service', []],
])('finds the pod of a process under %s', (_title, cgroups, uids) => {
  expect(podUidsIn(cgroups)).toEqual(uids);
});

const IDENTITY = {
  id: '0123456789abcdef',
  name: 'train-0',
  namespace: 'default',
  owner: { kind: 'Job', name: 'train', uid: 'fedcba9876543210' },
  ...{ rank: 0, attempt: 1, chips: [3], demand: { chipShare: 1000, milliCpu: 0, memoryMiB: 0 }, port: 20_000 },
};

const SWOLLEN = { ...IDENTITY, demand: { ...IDENTITY.demand, others: { ['x'.repeat(250_000)]: 1 } } };

test.each([
  ["one of Muster's", {}, IDENTITY],
  ["someone's copy of one", { name: 'train-0-debug' }, undefined],
  ['a copy in another namespace', { namespace: 'other' }, undefined],
  ['one whose identity would swell the hello', { identity: JSON.stringify(SWOLLEN) }, IDENTITY],
  ['one whose identity is damaged', { identity: '{"id":' }, undefined],
])("reads the kubelet's folder of %s", (_title, changes, identity) => {
  const root = mkdtempSync(join(tmpdir(), 'kubelet-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const folders = podFolders(() => root);
  expect(folders.folders()).toBeNull();
  const volume = join(root, 'pods', UID, 'volumes/kubernetes.io~downward-api/muster-identity');
  mkdirSync(volume, { recursive: true });
  const files = { identity: JSON.stringify(IDENTITY), namespace: 'default', name: 'train-0', ...changes };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(volume, name), text);
  expect([folders.folders(), folders.identityOf(UID), folders.hasStarted(UID)]).toEqual([[UID], identity, false]);
  mkdirSync(join(root, 'pods', UID, 'containers/main'), { recursive: true });
  expect(folders.hasStarted(UID)).toBe(true);
});
