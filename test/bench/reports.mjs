import { loadSource } from '../support/load-source.mjs';
import { percentiles } from './measure.mjs';

const SIZES = [2, 5000];
const CHIPS = 8;
const ROUNDS = 2000;

export const NOTES = `From a pod's report that it is or is not ready until the coordinator has nothing more to do, with the
real control plane, a store in memory and no sockets. Both fleets have the same hosts, and the rounds alternate.`;

export async function run(report) {
  const source = await loadSource('test/bench/reports/source.ts');
  const gangs = [];
  for (const size of SIZES) gangs.push({ size, flip: await startGang(source, size), samplesMs: [] });
  for (let round = 0; round < ROUNDS; round++) {
    for (const { flip, samplesMs } of gangs) {
      const start = performance.now();
      flip(round % 2 === 1);
      samplesMs.push(performance.now() - start);
    }
  }
  const [small, large] = gangs.map(({ size, samplesMs }) => {
    const { p50 } = percentiles(samplesMs);
    return { what: `One report in a gang of ${size}`, result: `p50 ${(p50 * 1000).toFixed(0)} µs`, p50 };
  });
  report(small);
  report({ ...large, target: { text: 'p50 ≤ 1.25 times that', met: large.p50 <= 1.25 * small.p50 } });
}

/** Resolves to a function that reports one of the gang's pods as ready or not. */
async function startGang(source, replicas) {
  const clock = new source.VirtualClock();
  const fail = (_fields, message) => {
    throw new Error(message);
  };
  const { engine, agents } = source.startControlPlane({
    store: new source.MemoryStore(),
    clock,
    random: Math.random,
    settings: source.resolveSettings(),
    log: { info() {}, warn() {}, error: fail },
  });
  const runFor = (ms) => {
    for (const until = clock.now() + ms; clock.step(until););
  };
  const ask = (command) => {
    const answer = engine.request(command);
    runFor(0);
    return answer;
  };

  const sessions = new Map();
  for (let index = 0; index < Math.max(...SIZES) / CHIPS; index++) {
    const name = `host-${index}`;
    await ask(source.joinHost(name, name));
    sessions.set(name, agents.connect(name, { send() {}, close() {} }));
    sessions.get(name).receive(helloOf(name));
  }
  const spec = { replicas, template: { command: ['train'], chips: 1 } };
  const manifest = { apiVersion: 'muster.dev/v1', kind: 'Job', metadata: { name: 'train' }, spec };
  await ask(source.applyManifests([source.parse(source.manifestSchema, manifest)]));
  runFor(50);

  const tell = ({ id, host }, ready) =>
    sessions.get(host).receive({ v: 1, type: 'pod', id, state: 'running', ready, exit: null });
  const pods = [...engine.fleet.pods.values()];
  for (const pod of pods) tell(pod, true);
  runFor(50);
  const [{ phase, reason }] = engine.fleet.jobs.values();
  if (phase !== 'Running') throw new Error(`the job of ${replicas} is ${phase}: ${reason}`);

  return (ready) => {
    tell(pods[0], ready);
    // The second is the pass that follows up on the first one's write.
    engine.flush();
    engine.flush();
    if (engine.fleet.pods.get(pods[0].id).ready !== ready) throw new Error('the report was not stored');
  };
}

function helloOf(name) {
  const chip = { vendor: 'ascend', chip: 0, physicalId: null, model: '910B3', reportedHealth: 'OK', networkUp: true };
  const chips = Array.from({ length: CHIPS }, (_, card) => ({ ...chip, simulated: false, card, logicId: card }));
  const host = { agentVersion: 'bench', address: `${name}.test`, labels: {}, milliCpu: 64_000, memoryMiB: 65_536 };
  return { v: 1, type: 'hello', host, chips: { chips, error: null, askedAt: null }, pods: [] };
}
