import { jobSchema, jobManifestSchema } from '@muster/model';
import { describe, expect, test } from 'vitest';
import { ForeignRig } from './rig.mjs';

const FORCE = { 'fault-scheduling': 'force' };
const POD_LEVEL = { ...FORCE, 'pod-rescheduling': 'on' };
const ALL = ['p0', 'p1', 'p2'];

async function deletedForChipOfRank0(labels: object, options: object = {}) {
  const rig = await ForeignRig.running(labels, options);
  await rig.breakChip('n0');
  return rig.record ? Object.keys(rig.orders) : 'no job';
}

const onPods = (labels: object) => ({ edit: ({ metadata }) => Object.assign(metadata.labels, labels) });

describe("as Ascend's rescheduler does", () => {
  test.each([
    [{ ...POD_LEVEL, app: 'mindie-ms-coordinator' }, {}, ['p0']],
    [{ ...FORCE, app: 'mindie-ms-controller' }, {}, ['p0']],
    [{ ...POD_LEVEL, app: 'mindie-ms-server' }, {}, ALL],
    [{ ...FORCE, 'ome.io/inferenceservice': '' }, {}, ['p0']],
    [FORCE, onPods({ 'ome.io/inferenceservice': 'chat' }), ['p0']],
    [FORCE, { annotations: { ProcessRecoverStrategy: '' } }, []],
    [{ 'fault-scheduling': 'external-force' }, { annotations: { ProcessRecoverStrategy: 'recover' } }, ['p0']],
    [FORCE, { annotations: { 'huawei.com/recover_policy_path': 'rack' } }, ALL],
    [{ ...FORCE, 'fault-retry-times': '1e1', subHealthyStrategy: 'exit' }, {}, ALL],
    [FORCE, { edit: ({ metadata }) => (metadata.labels['fault-retry-times'] = metadata.name.slice(1)) }, ALL],
  ])('%o with %o', async (labels, options, deleted) => {
    expect(await deletedForChipOfRank0(labels, options)).toEqual(deleted);
  });

  test.each([
    ['10000', 9999],
    ['100000000', 99_999_999],
    ['9'.repeat(63), Number.MAX_SAFE_INTEGER - 1],
  ])('a job may have %s retries', async (retries, left) => {
    const rig = await ForeignRig.running({ ...FORCE, 'fault-retry-times': retries });
    await rig.crash('p1');
    expect([Object.keys(rig.orders), rig.status.retriesLeft]).toEqual([ALL, left]);
    const [shown] = rig.list('Job');
    expect(jobSchema.safeParse(shown).error).toBeUndefined();
    const own = { apiVersion: shown.apiVersion, kind: 'Job', metadata: { name: 'own' }, spec: shown.spec };
    expect(jobManifestSchema.safeParse(own).error?.issues).toMatchObject([{ path: ['spec', 'recovery', 'retries'] }]);
  });
});

test('a lesser label that is not understood is reported once', async () => {
  const rig = await ForeignRig.running(FORCE);
  const events: { type: string; message: string }[] = [];
  rig.plane.engine.onCommit((commit) => events.push(...commit.events));
  rig.group.metadata.labels = { ...FORCE, 'fault-retry-times': 'many' };
  await rig.sync();
  await rig.sync();
  expect(events).toMatchObject([
    { type: 'LabelIgnored', message: 'fault-retry-times is "many", and must be a whole number; it counts as unset' },
  ]);
});

describe('a label under muster.dev/ wins', () => {
  const OFF = { 'fault-scheduling': 'off' };
  test.each([
    [{ ...OFF, 'muster.dev/fault-scheduling': 'force' }, {}, ALL],
    [{ 'muster.dev/fault-scheduling': 'grace' }, {}, ALL],
    [OFF, onPods({ 'muster.dev/fault-scheduling': 'force' }), ALL],
    [{ ...FORCE, 'muster.dev/fault-scheduling': 'off' }, {}, 'no job'],
    [FORCE, onPods({ 'muster.dev/fault-scheduling': 'off' }), 'no job'],
    [
      FORCE,
      { annotations: { 'huawei.com/recover_policy_path': 'job', 'muster.dev/recover_policy_path': 'pod' } },
      ['p0'],
    ],
  ])('%o with %o', async (labels, options, deleted) => {
    expect(await deletedForChipOfRank0(labels, options)).toEqual(deleted);
  });

  test('for each lesser setting', async () => {
    const theirs = { 'fault-retry-times': '1', 'pod-rescheduling': 'off', subHealthyStrategy: 'ignore' };
    const ours = { 'fault-retry-times': '7', 'pod-rescheduling': 'on', subHealthyStrategy: 'forceExit' };
    const prefixed = Object.entries(ours).map(([name, value]) => [`muster.dev/${name}`, value]);
    const rig = await ForeignRig.running({ ...FORCE, ...theirs, ...Object.fromEntries(prefixed) });
    expect(rig.record.spec.recovery).toMatchObject({ retries: 7, restart: 'pod', onSubHealth: 'forceExit' });
  });
});
