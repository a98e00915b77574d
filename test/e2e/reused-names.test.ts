// What was deleted goes at once, but its programs save for a while yet.
import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Cluster, job, until } from '../support/cluster.mjs';

let cluster: Cluster;
beforeAll(async () => {
  cluster = await Cluster.start({ hosts: ['a', 'b'] });
});
afterAll(() => cluster?.stop());

/** A program that, asked to stop, saves only once the test lets it. */
function slowSaver(name: string) {
  const file = join(cluster.dir, `${name}.lines`);
  appendFileSync(file, '');
  const save = `until grep -q go ${file}; do sleep 0.05; done; echo saved >>${file}; exit 0`;
  const lines = (): string[] => readFileSync(file, 'utf8').split('\n').filter(Boolean);
  return {
    script: `trap '${save}' TERM; echo started >>${file}; while :; do sleep 0.05; done`,
    lines,
    started: () => until('it to start', () => lines().includes('started')),
    letSave: () => appendFileSync(file, 'go\n'),
  };
}

test('a job of the same name starts only after the old one has saved', async () => {
  const saver = slowSaver('again');
  await cluster.apply(job('again', { chips: 1, script: saver.script }));
  await saver.started();
  await cluster.delete('jobs', 'again');
  await cluster.apply(job('again', { chips: 1, script: saver.script }));
  await cluster.jobReaches('again', { phase: 'Pending', reason: /earlier job of this name to end: again-0-/ });
  saver.letSave();
  await until('the new one to start', () => saver.lines().length === 4);
  expect(saver.lines()).toEqual(['started', 'go', 'saved', 'started']);
});

test.each([
  ['Job', {}],
  ['InstanceSet', { service: 'chat', instances: 1, leaveSeconds: 1 }],
  ['Pool', { capacity: { bufferMin: 1, bufferMax: 1, poolMin: 0, poolMax: 1 } }],
])('wait --for deleted outlasts the pods of a %s that has gone', async (kind, spec) => {
  const name = kind.toLowerCase();
  const saver = slowSaver(name);
  const { template } = job(name, { chips: 1, script: saver.script }).spec;
  await cluster.apply({ apiVersion: 'muster.dev/v1', kind, metadata: { name }, spec: { template, ...spec } });
  await saver.started();
  expect(await cluster.muster(['delete', name, name])).toMatchObject({ code: 0 });

  const wait = (...more: string[]) => cluster.muster(['wait', name, name, '--for', 'deleted', ...more]);
  const waiting = wait();
  await until('a wait to say what is left', async () => {
    const { code, stderr } = await wait('--timeout', '1s');
    expect(code).toBe(1);
    return stderr.includes('1 pod of it may still run');
  });
  saver.letSave();
  expect(await waiting).toMatchObject({ code: 0 });
  expect(saver.lines()).toContain('saved');
});
