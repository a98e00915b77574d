// Helpers for tests that drive Muster with kubectl.
import assert from 'node:assert/strict';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { until } from './cluster.mjs';

export const IMAGE = 'example.invalid/work:1';

export function kubectlApply(bed, ...items) {
  writeFileSync(bed.file('manifest.json'), JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  return bed.kubectl('apply -f manifest.json');
}

/** Waits for the object's status to have these fields, and returns the object. */
export function objectReaches(bed, path, fields) {
  return until(`${path} to reach ${JSON.stringify(fields)}`, async () => {
    const object = await bed.api('GET', path);
    const has = ([name, value]) =>
      value instanceof RegExp
        ? value.test(JSON.stringify(object.status?.[name]))
        : isDeepStrictEqual(object.status?.[name], value);
    assert(Object.entries(fields).every(has), `it is ${JSON.stringify(object.status)}`);
    return object;
  });
}

export function untilGone(bed, path) {
  return until(`${path} to go`, async () => (await bed.request('GET', path)).status === 404);
}

/** Whether or not a coordinator is there to finalize them. */
export async function removeAll(bed, path) {
  await bed.api('DELETE', path);
  for (const { metadata } of await bed.list(path)) {
    await bed.request('PATCH', `${path}/${metadata.name}`, { metadata: { finalizers: null } });
  }
}

/** Kills the coordinator, and leaves it its tokens alone. */
export async function loseDatabase(cluster) {
  await cluster.kill(cluster.coordinator);
  for (const file of ['muster.db', 'muster.db-wal', 'muster.db-shm', 'last-revision', 'secrets.key'])
    rmSync(join(cluster.dataDir, file), { force: true });
}

export function sandboxPool(name, size, spec = {}) {
  return {
    apiVersion: 'sandbox.opensandbox.io/v1alpha1',
    kind: 'Pool',
    metadata: { name },
    spec: {
      template: { spec: { containers: [{ name: 'sandbox', image: IMAGE }] } },
      capacitySpec: { bufferMin: 0, bufferMax: size, poolMin: size, poolMax: size },
      ...spec,
    },
  };
}

export function batchSandbox(name, replicas, spec = {}) {
  const apiVersion = 'sandbox.opensandbox.io/v1alpha1';
  return { apiVersion, kind: 'BatchSandbox', metadata: { name }, spec: { replicas, poolRef: 'warm', ...spec } };
}

/** One of a BatchSandbox's lists, such as `alloc-status`. */
export function listed({ metadata }, name) {
  return JSON.parse(metadata.annotations?.[`sandbox.opensandbox.io/${name}`] ?? '{"pods":[]}').pods;
}
