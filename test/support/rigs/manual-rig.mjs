// The real control plane and the manual provider on fake timers. The hosts' addresses are never dialled.
import { randomUUID } from 'node:crypto';
import { supplyOf } from '@muster/fleet';
import { parse, sliceTemplateSchema } from '@muster/model';
import { ManualProvider } from '@muster/providers';
import { Rig, ScriptedAgent } from './rig.mjs';

const IN_POOL = { 'muster.dev/provider': 'manual' };

export function hostsConfig(template, fields) {
  const names = { id: `test-${randomUUID()}`, requestId: randomUUID(), zone: 'manual', scaleGroup: '' };
  return { ...parse(sliceTemplateSchema, template), ...names, ...fields };
}

class PoolRig extends Rig {
  freeHosts = () => supplyOf(this.plane.engine.fleet).hosts.length;

  provision() {
    const options = { labelPrefix: 'muster' };
    // For the test's own calls, which would otherwise wait for time to pass.
    const engineOf = () => ({ fleet: this.plane.engine.fleet, request: (command) => this.request(command) });
    this.provider = new ManualProvider({ ...options, engineOf });
    const manual = new ManualProvider({ ...options, engineOf: () => this.plane.engine });
    return {
      providers: { manual },
      inventoryMs: 300_000,
      workerConfigOf: () => Promise.reject(new Error('no agent binary')),
    };
  }
}

/** `npu1` at 10.0.0.1, `npu2` at 10.0.0.2, and so on. */
export async function startPool(size) {
  const rig = await PoolRig.start([]);
  for (let number = 1; number <= size; number++) {
    const name = `npu${number}`;
    rig.agents[name] = new ScriptedAgent(rig, name, { labels: IN_POOL });
    rig.agents[name].facts.address = `10.0.0.${number}`;
    await rig.addHost(name);
  }
  return rig;
}
