// What tests of pools and claims add to the rig.
import { put } from '@muster/fleet';
import { evictPod, releasePods } from '@muster/api';
import { manifest, Rig } from './rig.mjs';

/** `buffer` and `size` are ranges. By default its pods take one chip each, and all start at once. */
export function pool({ name = 'warm', buffer, size = [0, 100], template, ...spec }) {
  return manifest('Pool', name, {
    template: { command: ['serve'], chips: 1, ...template },
    capacity: { bufferMin: buffer[0], bufferMax: buffer[1], poolMin: size[0], poolMax: size[1] },
    scaleStrategy: { maxUnavailable: '100%' },
    ...spec,
  });
}

/** A pool that always has `count` pods. */
export function fixedPool(count, options) {
  return pool({ buffer: [0, count], size: [count, count], ...options });
}

export function claim(name, replicas = 1, spec = {}) {
  return manifest('Claim', name, { pool: 'warm', replicas, ...spec });
}

export class PoolRig extends Rig {
  get fleet() {
    return this.plane.engine.fleet;
  }

  pool(name = 'warm') {
    return this.get('Pool', name).status;
  }

  claim(name) {
    return this.get('Claim', name).status;
  }

  /** The names of the claim's pods. */
  held(name) {
    return this.claim(name).pods.map((pod) => pod.name);
  }

  /** The records of pods that are not told to stop, in the order of granting. */
  livePods() {
    return [...this.fleet.pods.values()]
      .filter(({ stop }) => !stop)
      .sort((a, b) => a.createdAt - b.createdAt || (a.name < b.name ? -1 : 1));
  }

  liveNames() {
    return this.livePods().map(({ name }) => name);
  }

  pod(name) {
    return [...this.fleet.pods.values()].find((pod) => pod.name === name);
  }

  /** Gives the live pods these names, so that a test can speak of them. */
  namePods(...names) {
    const plan = this.livePods().map((pod, at) => put('pods', { ...pod, name: names[at] }));
    return this.request(() => ({ plan, reply() {} }));
  }

  release(name, ...pods) {
    return this.request(releasePods({ kind: 'Claim', namespace: 'default', name }, pods));
  }

  evict(name) {
    return this.request(evictPod({ kind: 'Pod', namespace: 'default', name }));
  }

  async report(name, fields) {
    const { host, id } = this.pod(name);
    this.agents[host].update(id, fields);
    await this.pass();
  }

  async endPod(name, code, details) {
    const { host, id } = this.pod(name);
    this.agents[host].end(id, code, details);
    await this.pass();
  }

  /** What every agent has been told so far. */
  orders(part) {
    return Object.values(this.agents).flatMap((agent) => agent.orders(part));
  }
}
