import { forgetSlice, tearDown } from '@muster/api';
import { put } from '@muster/fleet';
import { describe, expect, it } from 'vitest';
import { group, MINUTE, startCloudRig } from '../../../../test/support/cloud/cloud-rig.mjs';
import { TPU, VM } from '../../../../test/support/cloud/gcp-bench.mjs';
import { failure, LoopbackCloud, PROJECT } from '../../../../test/support/cloud/loopback-cloud.mjs';

const OTHER = 'other-project';
const TEMPLATES = { TPU, VM, 'queued TPU': { ...TPU, gcp: { ...TPU.gcp, queued: true } } };
const CHANGES = {
  project: { settings: { project: OTHER } },
  prefix: { labelPrefix: 'renamed' },
  both: { settings: { project: OTHER }, labelPrefix: 'renamed' },
};

/** One slice that is kept up, beside an empty project. */
async function start(template, prepare = (_rig) => {}) {
  const rig = await startCloudRig();
  const other = Object.assign(new LoopbackCloud(), { project: OTHER });
  const fetch = (url: URL, request) => (url.pathname.includes(OTHER) ? other : rig.cloud).fetch(url, request);
  prepare(rig);
  await rig.apply(group('g', { minSlices: 1, maxSlices: 1, template }));
  await rig.pass(10_000);
  const [{ id }] = rig.slices();
  return {
    ...{ rig, other, id },
    restart: async (options = {}) => {
      rig.kill();
      rig.providerOptions = { ...options, fetch };
      rig.revive();
      await rig.pass(3 * MINUTE);
    },
    /** As the first release stored it. */
    dropOrigin: (fields = {}) =>
      rig.request(({ fleet }) => ({
        plan: [put('slices', { ...fleet.slices.get(id), origin: undefined, ...fields })],
        reply() {},
      })),
  };
}

const cases = Object.keys(TEMPLATES).flatMap((kind) => Object.keys(CHANGES).map((change) => [kind, change]));

describe.each(cases)('a %s, after a change of %s', (kind, change) => {
  it.each([true, false])('is followed, not made again, and deleted (origin stored: %s)', async (isStored) => {
    const { rig, other, id, restart, dropOrigin } = await start(TEMPLATES[kind]);
    if (!isStored) await dropOrigin();
    await restart(CHANGES[change]);
    const needsItsProject = !isStored && kind === 'VM' && change !== 'prefix';
    const note = expect.stringContaining(`${OTHER} does not have it`);
    expect(rig.slices()).toMatchObject([{ id, notes: needsItsProject ? [note] : [] }]);
    if (needsItsProject) {
      await restart();
      await restart(CHANGES[change]);
    }
    const origin = { project: PROJECT, labelPrefix: 'muster' };
    expect(rig.slices()).toMatchObject([{ id, origin, state: 'READY', notes: [] }]);
    expect([rig.cloud.resources, other.resources]).toEqual([[id], []]);

    await rig.request(tearDown());
    await rig.until(() => rig.slices().length === 0);
    expect(rig.cloud.resources).toEqual([]);
  });
});

it('the next slice is made under the new settings', async () => {
  const { rig, other, id, restart } = await start(TPU);
  await restart(CHANGES.both);
  await rig.delete('Slice', id);
  await rig.until(() => other.resources.length > 0);
  expect(rig.cloud.resources).toEqual([]);
  expect([...other.nodes.values()]).toMatchObject([{ labels: { 'renamed-managed': 'true' } }]);
});

it('a create that got no answer is looked for where it was sent', async () => {
  let mend;
  const { rig, other, id, restart } = await start(TPU, ({ cloud }) => {
    Object.assign(cloud, { createMs: MINUTE });
    mend = cloud.intercept(/POST/, (_call, proceed) => proceed() && null);
  });
  expect(rig.plane.engine.fleet.slices.get(id).accepted).toBe(false);
  mend();
  await restart(CHANGES.both);
  expect([rig.cloud.resources, other.resources, rig.slices().length]).toEqual([[id], [], 1]);
});

it.each([TPU, VM])('a slice without an origin that is gone from its own project is dropped (%#)', async (template) => {
  const { rig, id, restart, dropOrigin } = await start(template);
  await dropOrigin();
  for (const kept of [rig.cloud.nodes, rig.cloud.instances]) kept.delete(id);
  rig.cloud.emit('halt', id);
  await restart();
  expect(rig.slices().map((slice) => slice.id === id)).toEqual([false]);
});

it('a slice out of reach stays until an operator forgets it, which takes silent workers', async () => {
  const { rig, id, restart } = await start(TPU);
  const forget = () => rig.request(forgetSlice(id));
  await expect(forget()).rejects.toThrow('without --forget');
  rig.cloud.intercept(/./, failure(403, `Project ${PROJECT} has been deleted`));
  await restart(CHANGES.project);
  await expect(forget()).rejects.toThrow('is connected');

  rig.cloud.emit('halt', id);
  await rig.pass(10 * MINUTE);
  expect(rig.slices()).toMatchObject([{ id, notes: [expect.stringContaining('has been deleted')] }]);
  await forget();
  await rig.pass(10_000);
  expect(rig.slices()).toMatchObject([{ origin: { project: OTHER } }]);
  expect(rig.list('Host')).toEqual([]);
});
