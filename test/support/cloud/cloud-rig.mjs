// The real control plane and the real Google provider on fake timers, with a scripted agent on each machine that boots.
import { expect, onTestFinished } from 'vitest';
import { joinSlice } from '@muster/api';
import { manifest, Rig, ScriptedAgent } from '../rigs/rig.mjs';
import { gcpProviderOn, TPU, WORKER } from './gcp-bench.mjs';
import { LoopbackCloud } from './loopback-cloud.mjs';

export const ZONES = ['us-east5-a', 'us-west4-a'];
export const V5E_16 = { ...TPU, acceleratorVariant: 'v5litepod-16' };
export const SLICE_JOB = { replicas: 4, chips: 4, slice: 'v5litepod-16' };
export const MINUTE = 60_000;

export function group(name, spec = {}) {
  return manifest('ScaleGroup', name, { zones: ZONES, maxSlices: 2, template: V5E_16, ...spec });
}

export async function startCloudRig(...groups) {
  const rig = await Rig.start([]);
  const cloud = Object.assign(new LoopbackCloud(), { createMs: 1000, deleteMs: 1000 });
  /** By host name, while its machine runs. */
  const running = new Map();
  let provider;
  Object.assign(rig, {
    cloud,
    /** Whether the agent of a machine that boots ever comes up. */
    boots: () => true,
    /** What the agent of a machine that boots says besides. */
    hostFacts: {},
    /** For the provider of the next coordinator. */
    providerOptions: {},
    isDown: false,
    events: [],
    slices: () => rig.list('Slice').map(({ metadata, spec, status }) => ({ id: metadata.name, ...spec, ...status })),
    group: (name) => rig.get('ScaleGroup', name).status,
    agentsOf: (id) => [...running.values()].filter(({ slice }) => slice === id),

    provision(clock) {
      void provider?.shutdown();
      rig.provider = provider = gcpProviderOn(cloud, { clock, fetch: cloud.fetch, ...rig.providerOptions });
      return { providers: { gcp: provider }, inventoryMs: 5 * MINUTE, workerConfigOf: async () => WORKER };
    },

    /** As `kill -9` does. `revive` starts the next coordinator. */
    kill() {
      rig.isDown = true;
      rig.plane.stop();
      void provider.shutdown();
      for (const agent of running.values()) agent.goSilent();
    },

    revive() {
      rig.isDown = false;
      for (const agent of running.values()) agent.isConnected = false;
      rig.restart();
      rig.plane.engine.onCommit(({ events }) => rig.events.push(...events));
    },

    /** Lets time go by until `probe` gives something. */
    async until(probe, limitMs = 5 * MINUTE) {
      for (const deadline = Date.now() + limitMs; ; await rig.pass(500)) {
        const result = !rig.isDown && probe();
        if (result) return result;
        if (Date.now() > deadline)
          throw new Error(`never ${probe}: ${JSON.stringify([rig.slices(), rig.list('Job')])}`);
      }
    },
  });

  cloud.on('boot', ({ id, type, workers }) => {
    for (let index = 0; index < workers; index++) {
      if (!rig.boots(index)) continue;
      const name = `${id}-worker-${index}`;
      const chips = type === null ? 0 : workers > 1 ? 4 : 8;
      const agent = new ScriptedAgent(rig, name, { chips, model: 'v5e', cpu: 4, memoryMiB: 16_000 });
      Object.assign(agent.facts, rig.hostFacts);
      for (const chip of agent.chips) Object.assign(chip, { vendor: 'tpu', networkUp: null });
      running.set(name, (rig.agents[name] = Object.assign(agent, { slice: id })));
    }
  });
  cloud.on('halt', (id) => {
    for (const agent of rig.agentsOf(id)) {
      agent.goSilent();
      running.delete(agent.name);
    }
  });
  // Agents keep trying until they are in.
  setInterval(() => {
    for (const agent of running.values()) {
      if (agent.isConnected || rig.isDown) continue;
      const connect = () => {
        if (rig.isDown || !running.has(agent.name)) return;
        agent.isConnected = true;
        agent.connect();
      };
      rig.plane.engine
        .request(joinSlice(agent.slice, agent.name, `credential of ${agent.name}`))
        .then(connect, () => {});
    }
  }, 500);

  onTestFinished(() => {
    expect(cloud.violations).toEqual([]);
    expect(rig.logged.filter((line) => /failed for|dropped a report|inconsistent/.test(line))).toEqual([]);
  });
  rig.revive();
  if (groups.length > 0) await rig.apply(...groups);
  return rig;
}
