import { expect, test } from 'vitest';
import { Rig } from '../../../../test/support/rigs/rig.mjs';
import { nodeSeen } from '../facts.ts';
import { admissionAnswered } from './facts.ts';

const REFUSED = { refusal: { message: 'no', needsPerson: true } };
const IN_CONTAINER = { image: 'train:1', chips: 8 };

/** `node` is on Kubernetes, and `plain` has a container engine. */
async function mixedFleet() {
  const containers = { engine: 'podman', allowedMounts: [] };
  const rig = await Rig.start({ node: { facts: { kubernetesNode: 'node' } }, plain: { facts: { containers } } });
  const { engine } = rig.plane;
  const allocatable = { 'huawei.com/Ascend910': '8', cpu: '64', memory: '64Gi', pods: '110' };
  const node = { metadata: { name: 'node' }, status: { allocatable, conditions: [{ type: 'Ready', status: 'True' }] } };
  engine.report('node', nodeSeen('node', { node, pods: [], unreachable: null }, false));
  await rig.pass();
  await rig.submit('there', { ...IN_CONTAINER, priority: -1 });
  await rig.submit('here', IN_CONTAINER);
  expect([rig.hostsOf('there'), rig.hostsOf('here')]).toEqual([['node'], ['plain']]);
  function answer(name: string, admission: object) {
    engine.report('answer', admissionAnswered(`Job ${rig.get('Job', name).metadata.uid}`, admission));
    return rig.pass();
  }
  return { rig, answer };
}

test('a job that Kubernetes refuses still takes a process host, and preempts only there', async () => {
  const { rig, answer } = await mixedFleet();
  await rig.submit('high', { ...IN_CONTAINER, priority: 1 });
  expect(rig.job('high').reason).toBe('waiting for Kubernetes to say whether it would be admitted');
  await answer('high', REFUSED);
  expect(rig.hostsOf('high')).toEqual(['plain']);
  expect([rig.job('there').incidents, rig.job('here').incidents]).toEqual([0, 1]);
});

test('a refused job that waits for a process host says both, and reserves no node', async () => {
  const { rig, answer } = await mixedFleet();
  await rig.submit('next', IN_CONTAINER);
  await answer('next', REFUSED);
  await rig.pass(6000);
  expect(rig.job('next').reason).toMatch(/^not admitted: no; waiting for room/);
  expect(rig.plane.engine.fleet.reservingJobs().map(({ reservedHosts }) => reservedHosts)).toEqual([['plain']]);
});
