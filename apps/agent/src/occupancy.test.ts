import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { realMachine } from '@muster/probes';
import { expect, onTestFinished, test } from 'vitest';
import { occupancyOf } from './occupancy.ts';
import { marksOf } from './process/process-tree.ts';

test("a pod's child that has shed its mark is still the pod's", async () => {
  const script = `ulimit -S -x ${marksOf('/pods/a').pod}; bash -c 'ulimit -S -x unlimited; echo $$; read -r _'; true`;
  const pod = spawn('bash', ['-c', script]);
  onTestFinished(() => void pod.stdin.end());
  const child = Number(String(await once(pod.stdout, 'data')));
  const machine = { ...realMachine('/'), target: () => null };
  const kinds = [child, process.pid, 5_000_000].map((pid) => occupancyOf({}, machine).kindOf(pid));
  expect(kinds).toEqual(['pod', 'foreign', 'unseen']);
});
