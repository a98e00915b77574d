// The real control plane on fake timers, shown a cluster of plain objects that a test edits.
import { awaitsRemoval, foreignPodsOf } from '@muster/fleet';
import { Rig } from '../../../../test/support/rigs/rig.mjs';
import { gangOfPodGroup } from './gang.ts';
import { foreignJobAt, groupSeen } from './group-facts.ts';
import { nodeStatusSeen } from './node-status.ts';

export const GRACE_SECONDS = 60;

/** As the device plugin writes it. `faults` are `[chip, code, level, type]`. */
export function deviceInfo({ faults = [], lists = {}, data = {} } = {}) {
  const entries = faults.map(([chip, code, level, type = 'CardUnhealthy']) => ({
    fault_type: type,
    npu_name: `Ascend910-${chip}`,
    large_model_fault_level: level,
    fault_level: level,
    fault_handling: level,
    fault_code: code,
  }));
  const named = Object.entries({ Unhealthy: '', NetworkUnhealthy: '', ...lists, Fault: JSON.stringify(entries) });
  const DeviceList = Object.fromEntries(named.map(([list, text]) => [`huawei.com/Ascend910-${list}`, text]));
  const DeviceInfoCfg = JSON.stringify({ DeviceInfo: { DeviceList, UpdateTime: 1_767_225_600 }, SuperPodID: -1 });
  return { data: { DeviceInfoCfg, ManuallySeparateNPU: '', ...data } };
}

export class ForeignRig extends Rig {
  /** By name. */
  pods = new Map();
  nodes = new Map();
  inherited;
  cordoned = [];
  #seen = [];
  excusesAbsence = false;
  #made = 0;

  /** Pod `p0` is rank 0 on chips 0 and 1 of node `n0`, and so on. No node has an agent. */
  static async running(labels, { size = 3, annotations, settings, owner, name = 'pg', minMember = size, edit } = {}) {
    const rig = await this.start([], settings);
    const ownerReferences = [{ kind: 'AscendJob', name: 'llm', uid: 'owner-1', ...owner }];
    const metadata = { namespace: 'default', name, labels, annotations, ownerReferences };
    rig.group = { metadata, spec: { minMember }, status: { phase: 'Running' } };
    rig.key = `default/${name}`;
    rig.edit = edit;
    for (let rank = 0; rank <= size; rank++) rig.nodes.set(`n${rank}`, { ready: true, info: deviceInfo() });
    for (let rank = 0; rank < size; rank++) rig.make(rank);
    await rig.sync();
    return rig;
  }

  make(rank, { node = `n${rank}`, name = `p${rank}` } = {}) {
    const annotations = { 'hccl/rankIndex': String(rank), 'huawei.com/AscendReal': 'Ascend910-0,Ascend910-1' };
    const containers = [{ name: 'main', image: 'train:1', resources: { limits: { 'huawei.com/Ascend910': '2' } } }];
    const pod = {
      metadata: { namespace: 'default', name, uid: `uid-${this.#made++}`, labels: {}, annotations },
      spec: { nodeName: node, containers },
      status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] },
    };
    this.edit?.(pod);
    this.pods.set(name, pod);
    return pod;
  }

  async sync() {
    const { engine } = this.plane;
    const capacity = { 'huawei.com/Ascend910': '8' };
    for (const [name, { ready, gone, info }] of this.nodes) {
      const node = { status: { capacity, conditions: [{ type: 'Ready', status: ready ? 'True' : 'Unknown' }] } };
      const seen = { name, node: gone ? undefined : node, deviceInfo: info, hasProtectedPods: true };
      engine.report(name, nodeStatusSeen({ ...seen, excusesAbsence: this.excusesAbsence }));
    }
    const pods = structuredClone([...this.pods.values()]);
    const gone = this.#seen.filter((last) => !pods.some(({ metadata }) => metadata.uid === last.metadata.uid));
    this.#seen = [...this.pods.values()];
    // The runtime looks again after each commit that touches the job.
    for (let round = 0; round < 2; round++) {
      const seen = {
        key: this.key,
        gone,
        cordoned: this.cordoned,
        gang: gangOfPodGroup(this.group),
        pods,
        inherited: this.inherited,
      };
      engine.report(this.key, groupSeen({ ...seen, graceSeconds: GRACE_SECONDS }));
      await this.pass(5);
    }
  }

  report(node, info) {
    this.nodes.get(node).info = deviceInfo(info);
    return this.sync();
  }

  breakChip(node, chip = 0, level = 'SeparateNPU') {
    return this.report(node, { faults: [[chip, '80E01801', level]] });
  }

  /** As anyone but Muster does. It stays, terminating. */
  delete(name, condition) {
    const { metadata, status } = this.pods.get(name);
    metadata.deletionTimestamp = '2026-01-01T00:00:00Z';
    if (condition) status.conditions.push(condition);
    return this.sync();
  }

  crash(name) {
    const containerStatuses = [{ name: 'main', state: { terminated: { exitCode: 1 } } }];
    this.pods.get(name).status = { phase: 'Failed', containerStatuses };
    return this.sync();
  }

  get record() {
    return foreignJobAt(this.plane.engine.fleet, this.key);
  }

  get status() {
    return this.job(this.record.name);
  }

  /** The pods that are to be removed, by name: `force` or `grace`. */
  get orders() {
    const pods = foreignPodsOf(this.plane.engine.fleet, this.record).filter(awaitsRemoval);
    return Object.fromEntries(pods.map(({ name, stop }) => [name, stop.killedAt === null ? 'grace' : 'force']));
  }

  /** Carries out the orders, and returns the ranks that went. */
  async remove() {
    const names = Object.keys(this.orders);
    for (const name of names) this.pods.delete(name);
    await this.sync();
    return names.map((name) => Number(name.slice(1)));
  }

  /** As the API server, the owner and the scheduler would, on hardware that has been mended. */
  async recreate() {
    for (const node of this.nodes.values()) node.info = deviceInfo();
    for (const rank of await this.remove()) this.make(rank);
    await this.sync();
  }
}
