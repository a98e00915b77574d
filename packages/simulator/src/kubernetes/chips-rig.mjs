// The real runtime on fake timers, with scripted agents, and a kubelet and a scheduler whose every move a test makes.
import { KubernetesRuntime } from '@muster/kubernetes';
import { onTestFinished } from 'vitest';
import { Rig, ScriptedAgent } from '../../../../test/support/rigs/rig.mjs';
import { Dice, seededRandom } from '../random.ts';
import { Lifetime } from '../world/lifetime.ts';
import { ApiServer } from './api-server.ts';
import { pinOf } from './volcano-cycle.ts';

export const GPU = 'nvidia.com/gpu';
export const NPU = 'huawei.com/Ascend910';
const KINDS = ['pods', 'nodes', 'configmaps', 'services', 'events', 'podgroups'];

const clock = {
  now: () => Date.now(),
  after(delayMs, callback) {
    const timer = setTimeout(() => callback(), delayMs);
    return () => clearTimeout(timer);
  },
};

export class ChipsRig extends Rig {
  /** By node: `{ resource, pods, allocatable }`, as its kubelet would list them. */
  kubelets = {};

  /** Each node has eight chips. GPU 3 has the UUID `GPU-3`. */
  static async withNodes(names, { resource = GPU, model = resource === GPU ? 'H100' : '910B3', briefs, ...more } = {}) {
    const rig = await this.start([]);
    rig.server = new ApiServer({ clock, dice: new Dice(seededRandom(1)) }, KINDS);
    rig.briefs = briefs;
    rig.objects = rig.server.objects;
    rig.startRuntime();
    for (const name of names) await rig.addNode(name, { resource, model, ...more });
    return rig;
  }

  startRuntime() {
    const { engine, agents } = this.plane;
    const lifetime = new Lifetime(clock);
    const log = { info() {}, warn() {}, error: (_fields, message) => this.logged.push(message) };
    this.runtime?.stop();
    const runtime = (this.runtime = new KubernetesRuntime(
      { credentials: 'in-cluster', protection: { namespaces: undefined, graceSeconds: 5 } },
      {
        ...{ engine, log, clock: lifetime, listings: agents.kubeletListings, briefs: this.briefs },
        agents,
        connect: (mayWrite) => this.server.clientOf(lifetime, mayWrite),
      },
    ));
    engine.attach(runtime);
    runtime.start();
    onTestFinished(() => runtime.stop());
  }

  async addNode(name, { resource, model, chips = 8, offered = { [resource]: '8' }, labels, lists = true }) {
    const capacity = { cpu: '64', memory: '64Gi', pods: '110', ...offered };
    const status = { capacity, allocatable: capacity, conditions: [{ type: 'Ready', status: 'True' }] };
    this.objects.create('nodes', { metadata: { name, labels }, status });
    const vendor = resource === GPU ? 'nvidia' : 'ascend';
    this.agents[name] = new ScriptedAgent(this, name, {
      chips,
      vendor,
      model,
      facts: { kubernetesNode: name, listsKubelet: true },
    });
    for (const chip of this.agents[name].chips)
      Object.assign(chip, resource === GPU ? { uuid: `GPU-${chip.card}` } : { deviceIp: `10.0.0.${chip.card}` });
    await this.addHost(name);
    const ids = Array.from({ length: 8 }, (_, at) => `${resource === GPU ? 'GPU' : 'Ascend910'}-${at}`);
    this.kubelets[name] = { resource, pods: [], allocatable: ids.map((id) => ({ resource, id })) };
    await (lists ? this.sendListing(name) : this.pass(500));
  }

  async sendListing(node) {
    const { pods, allocatable } = this.kubelets[node];
    this.agents[node].send({ type: 'kubeletListing', pods, allocatable });
    await this.pass(500);
  }

  /** Its pods on the scheduler that `podTemplate` names, or else on Kubernetes' own. */
  async run(name, spec, schedulerName = 'default-scheduler') {
    const podTemplate = { spec: { schedulerName } };
    await this.submit(name, { image: 'train', chips: 1, podTemplate, ...spec });
    await this.pass(1000);
  }

  objectOf(job, rank = 0) {
    return this.objects.get('pods', { namespace: 'default', name: this.job(job).pods[rank]?.name });
  }

  /** Binds the pod and runs it. `devices` are ids, or what differs from a whole chip. */
  async admit(object, devices = [], annotations = {}) {
    const node = object.spec.nodeName ?? pinOf(object);
    const metadata = { ...object.metadata, annotations: { ...object.metadata.annotations, ...annotations } };
    const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
    this.objects.update('pods', { metadata, spec: { ...object.spec, nodeName: node }, status });
    await this.pass(100);
    if (devices.length === 0) return this.pass(500);
    const { resource, pods } = this.kubelets[node];
    const { namespace, name, uid } = metadata;
    const listed = devices.map((each) => ({ resource, ...(typeof each === 'string' ? { id: each } : each) }));
    pods.push({ namespace, name, uid, devices: listed });
    await this.sendListing(node);
  }

  /** Someone else's, bound to the node. */
  addPod(name, node, metadata) {
    const containers = [{ name: 'main', resources: { limits: { [this.kubelets[node].resource]: '1' } } }];
    const spec = { nodeName: node, containers };
    return this.objects.create('pods', {
      metadata: { namespace: 'default', name, ...metadata },
      spec,
      status: { phase: 'Pending' },
    });
  }

  async end(object, exitCode = 143) {
    const pod = this.objects.get('pods', object.metadata);
    const containerStatuses = [{ name: pod.spec.containers[0].name, state: { terminated: { exitCode } } }];
    const ended = this.objects.update('pods', { ...pod, status: { phase: 'Failed', containerStatuses } });
    if (pod.metadata.deletionTimestamp) this.objects.remove('pods', ended);
    await this.unlist(pod);
  }

  async unlist({ metadata, spec }) {
    const kubelet = this.kubelets[spec.nodeName];
    kubelet.pods = kubelet.pods.filter(({ name }) => name !== metadata.name);
    await this.sendListing(spec.nodeName);
  }

  /** As the device plugin does with a chip that it knows to be bad. */
  async withhold(name, id) {
    const [kubelet, node] = [this.kubelets[name], this.objects.get('nodes', { name })];
    kubelet.allocatable = kubelet.allocatable.filter((device) => device.id !== id);
    const allocatable = { ...node.status.allocatable, [kubelet.resource]: String(kubelet.allocatable.length) };
    this.objects.update('nodes', { ...node, status: { ...node.status, allocatable } });
    await this.sendListing(name);
  }

  async breakChip(host, chip) {
    await this.drill(host, chip);
    await this.pass(1000);
  }

  get deleted() {
    return this.objects.list('pods').filter(({ metadata }) => metadata.deletionTimestamp);
  }
}
