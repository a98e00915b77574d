import { describe, expect, test } from 'vitest';
import { manifest } from '../../../../test/support/rigs/rig.mjs';
import { faultNodesText, historiesIn, historyText, retriesText } from './published.ts';
import { deviceInfo, ForeignRig } from './rig.mjs';

const LABELS = { 'fault-scheduling': 'force', 'fault-retry-times': '2' };
const LONGEST_BACK_OFF_MS = 300_000;
const NOBODY = () => false;
const NEW_YEAR_MS = 1_767_225_600_000;

describe("the device plugin's report", () => {
  test.each([
    [{ faults: [[3, '80E01801,81078603', 'RestartNPU']] }, { health: 'Unhealthy', level: 'RestartNPU' }],
    [{ faults: [[3, '80E18005', 'NotHandleFault']] }, { health: 'Healthy' }],
    [{ faults: [[3, 'ABC', 'SomethingNew']] }, { health: 'Degraded' }],
    [{ lists: { Unhealthy: 'Ascend910-2,Ascend910-3' } }, { health: 'Unhealthy' }],
    [{ lists: { Recovering: 'Ascend910-3' } }, { health: 'Degraded' }],
    [{ data: { ManuallySeparateNPU: 'Ascend910-3' } }, { level: 'ManuallySeparateNPU' }],
    [{ data: { SwitchInfoCfg: '{"NodeStatus":"SubHealthy"}' } }, { health: 'SubHealthy' }],
    [
      { faults: [[3, '81078603', 'PreSeparateNPU', 'CardNetworkUnhealthy']] },
      { health: 'Healthy', networkHealthy: false },
    ],
  ])('%j', async (info, verdict) => {
    const rig = await ForeignRig.running(LABELS);
    await rig.report('n3', info);
    expect(rig.host('n3').chips[3]).toMatchObject(verdict);
    await rig.report('n3', {});
    expect(rig.host('n3')).toMatchObject({ health: 'Healthy', schedulable: false });
    expect(rig.host('n3').chips.map(({ health }) => health)).toEqual(Array(8).fill('Healthy'));
  });

  test("the operator's level for a code wins", async () => {
    const rig = await ForeignRig.running(LABELS);
    await rig.apply(manifest('HealthPolicy', 'default', { codes: { '80E01801': 'NotHandleFault' } }));
    await rig.breakChip('n1');
    expect(rig.orders).toEqual({});
  });

  test('one that cannot be read says why, and leaves the last in force', async () => {
    const rig = await ForeignRig.running(LABELS);
    await rig.breakChip('n3');
    await rig.report('n3', { data: { DeviceInfoCfg: '{"DeviceInfo":' } });
    expect(rig.host('n3').health).toBe('CardUnhealthy');
    expect(rig.host('n3').probeError).toContain('mindx-dl-deviceinfo-n3 cannot be read: DeviceInfoCfg is not JSON');
  });

  test('a host without an agent is never silent, and gives way to an agent, for which it is a second opinion', async () => {
    const rig = await ForeignRig.running(LABELS);
    await rig.pass(120_000);
    expect(rig.host('n1').state).toBe('Ready');
    await rig.addHost('n1');
    rig.agents.n1.facts.kubernetesNode = 'n1';
    rig.agents.n1.connect();
    await rig.pass();
    await rig.sync();
    expect(rig.list('Host')).toHaveLength(4);
    expect([rig.host('n1').chips[0].model, rig.orders]).toEqual(['910B3', {}]);
    rig.nodes.get('n1').info = deviceInfo({ lists: { Unhealthy: 'Ascend910-1' } });
    await rig.sync();
    expect(rig.status.reason).toBe('CardUnhealthy: chip 1 of n1: the device plugin reports SeparateNPU');
    expect(rig.agents.n1.orders('stop')).toEqual([]);
  });
});

describe('what is published', () => {
  test('is empty until there is something to say, and then in the words of the vendor', async () => {
    const rig = await ForeignRig.running(LABELS);
    const { fleet } = rig.plane.engine;
    expect([faultNodesText(fleet, '', 0), historyText(fleet, '', NOBODY)]).toEqual(['', '']);
    await rig.breakChip('n1', 1);

    const nodes = faultNodesText(fleet, '', NEW_YEAR_MS);
    expect(nodes).toBe(
      '[{"FaultDeviceList":[{"fault_type":"CardUnhealthy","npu_name":"Ascend910-1","fault_level":"SeparateNPU","fault_handling":"SeparateNPU","large_model_fault_level":"SeparateNPU","fault_code":"80E01801"}],"NodeName":"n1","UnhealthyNPU":["Ascend910-1"],"NetworkUnhealthyNPU":null,"NodeHealthState":"CardUnhealthy","UpdateTime":1767225600}]',
    );
    expect(faultNodesText(fleet, nodes, NEW_YEAR_MS + 9000)).toBe(nodes);
    expect(retriesText(fleet, '', NOBODY)).toBe('{"default/pg":{"UUID":"owner-1","Times":2}}');
    expect(JSON.parse(historyText(fleet, '', NOBODY))['default/pg'].RescheduleRecords[0].ReasonOfTask).toEqual([
      { RescheduleReason: 'CardUnhealthy', PodName: 'p1', NodeName: 'n1', NodeRankIndex: '1' },
    ]);
    await rig.breakChip('n1', 2);
    expect(faultNodesText(fleet, nodes, NEW_YEAR_MS + 9000)).toContain('"UpdateTime":1767225609');
  });

  test('an inherited history comes out as it went in, and goes on counting past the ten that are kept', async () => {
    const text =
      '{"default/pg":{"JobID":"default/pg","TotalRescheduleTimes":4,"RescheduleRecords":[{"LogFileFormatTime":"I0101 00:00:00","RescheduleTimeStamp":1767225600,"ReasonOfTask":[{"RescheduleReason":"CardUnhealthy","PodName":"llm-1","NodeName":"n1","NodeRankIndex":"1"}]}]}}';
    const rig = await ForeignRig.running(LABELS);
    rig.inherited = historiesIn(text).get('default/pg');
    await rig.sync();
    expect(historyText(rig.plane.engine.fleet, '', NOBODY)).toBe(text);
    for (let round = 0; round < 11; round++) {
      await rig.breakChip(round < 10 ? 'n1' : 'n2');
      await rig.recreate();
      await rig.pass(LONGEST_BACK_OFF_MS);
    }
    rig.restart();
    const entry = JSON.parse(historyText(rig.plane.engine.fleet, '', NOBODY))['default/pg'];
    expect([entry.TotalRescheduleTimes, entry.RescheduleRecords.length]).toEqual([15, 10]);
    expect(entry.RescheduleRecords[0].ReasonOfTask[0].NodeName).toBe('n2');
  });

  test("another rescheduler's jobs are kept, and Muster's oldest records go when the text is too large", async () => {
    const rig = await ForeignRig.running(LABELS);
    for (let round = 0; round < 3; round++) {
      await rig.breakChip('n1');
      await rig.recreate();
      await rig.pass(LONGEST_BACK_OFF_MS);
    }
    const recordsBeside = (bytes) => {
      const before = JSON.stringify({ 'other/pg': 'x'.repeat(bytes), 'default/gone': {} });
      const after = JSON.parse(historyText(rig.plane.engine.fleet, before, (key) => key.startsWith('other/')));
      expect(Object.keys(after)).toEqual(['default/pg', 'other/pg']);
      return after['default/pg'].RescheduleRecords.length;
    };
    expect([0, 972_800 - 550, 972_800].map(recordsBeside)).toEqual([3, 2, 1]);
  });
});
