import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { hostFactsSchema, limits, MusterError, podExitSchema } from '@muster/model';
import { InvalidArgumentError } from 'commander';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import {
  anyText,
  anyWord,
  damaged,
  forAll,
  forSome,
  scratchFolder,
  expectNoHang,
  valueOrRefusal,
} from '../../../test/support/properties.mjs';
import { cgroupFlag, durationMsFlag, labelFlag, logBytesFlag, memoryMiBFlag, milliCpuFlag } from './flags.ts';
import { identifyWorker } from './gcp/worker.ts';
import { podUidsIn } from './kubelet/places.ts';
import { findHierarchies } from './process/cgroup-mounts.ts';
import { asExecScript, asWords } from './process/env-words.ts';
import { PodFolder } from './process/pod-folder.ts';
import { readLog, readLogTail, writeLog } from './process/pod-log.ts';
import { parseStat } from './process/process-table.ts';
import { findTools } from './process/tools.ts';

const variables = fc.dictionary(
  fc.oneof(fc.stringMatching(/^V\w{0,8}$/), fc.constantFrom('WORDS', 'MUSTER_W0', 'IFS', 'PATH')),
  anyWord,
  { noNullPrototype: true },
);

it.each([
  [cgroupFlag, '/system.slice/muster-pods.service'],
  [durationMsFlag, '500ms'],
  [labelFlag, 'rack=r12'],
  [logBytesFlag, '16Mi'],
  [memoryMiBFlag, '512Gi'],
  [milliCpuFlag, '0.5'],
])('takes or refuses any value of a flag: %o', (read, sound) => {
  expect(read(sound)).toBeDefined();
  forAll(damaged(sound), (text) => valueOrRefusal(InvalidArgumentError, () => read(text)));
  expectNoHang(sound, read, InvalidArgumentError);
});

it('starts a program with exactly its arguments and variables, through the real env and sh', () => {
  const tools = findTools();
  const cwd = scratchFolder();
  forSome(0.2, fc.array(anyWord), variables, (words, env) => {
    const printing = (file: string) => ({
      command: [tools.sh, '-c', `/bin/cat /proc/$$/${file}; :`, ...words],
      env,
      workingDir: cwd,
    });
    const [withArguments, withVariables] = [printing('cmdline'), printing('environ')];
    const run = (script: string, given = {}) =>
      execFileSync(tools.sh, ['-c', script], { cwd, env: given, encoding: 'utf8' }).split('\0').slice(0, -1);
    const ways = [
      (program) => run(`exec ${tools.env} -S "$WORDS"`, asWords(program, tools.sh)),
      (program) => run(asExecScript(program, tools)),
    ];
    for (const start of ways) {
      expect(start(withArguments)).toEqual(withArguments.command);
      expect(start(withVariables)).toEqual(Object.entries(env).map((pair) => pair.join('=')));
    }
  });
});

it('reads back the variables that a setup script leaves, and survives any file in their place', () => {
  const folder = new PodFolder(scratchFolder());
  const read = (text: string) => (writeFileSync(join(folder.path, 'environment'), text), folder.readEnvironment());
  forAll(variables, (env) =>
    expect(
      read(
        Object.entries(env)
          .map((pair) => `${pair.join('=')}\0`)
          .join(''),
      ) ?? {},
    ).toEqual(env),
  );
  expectNoHang('A=b\0C=d=e\0', read);
});

it('reads a process whatever its name, and never part of one', () => {
  forAll(anyWord, fc.nat(), fc.nat(), fc.constantFrom('R', 'S', 'Z'), (name, pid, startTicks, state) => {
    const line = `${pid} (${name.slice(0, 15)}) ${state} 1 2 3 0 -1 4194304 9 0 0 0 0 0 0 0 20 0 1 0 ${startTicks} 8 9\n`;
    expect(parseStat(line)).toEqual({ pid, startTicks, parentPid: 1, groupId: 2, sessionId: 3, alive: state !== 'Z' });
    expect(parseStat(line.slice(0, pid % line.length))).toBeNull();
  });
});

it("finds a pod's UID under either cgroup driver", () => {
  const slice = (uid: string) => `0::/kubepods.slice/kubepods-pod${uid.replaceAll('-', '_')}.slice/cri-1f.scope\n`;
  forAll(fc.uuid(), (uid) =>
    expect(podUidsIn(`${slice(uid)}4:cpu:/kubepods/burstable/pod${uid}/1f\n`)).toEqual([uid, uid]),
  );
  expectNoHang(slice('5e8f0c1a-1b2c-4d3e-8f4a-0123456789ab'), podUidsIn);
});

it('finds a cgroup hierarchy among any other mounts', () => {
  const folder = scratchFolder();
  const noise = damaged('tmpfs /run/user\\0400 tmpfs rw,memory 0 0');
  forAll(noise, noise, (before, after) =>
    expect(findHierarchies('/', `${before}\ncgroup ${folder} cgroup rw,cpuset,memory 0 0\n${after}`)).toEqual([
      { folder: `${folder}/`, version: 1, controllers: ['memory'] },
    ]),
  );
});

it("reads any part of a pod's log across its segments, and a tail that the coordinator takes", () => {
  const scratch = scratchFolder();
  let folders = 0;
  const newFolder = () => mkdirSync(join(scratch, String(folders++)), { recursive: true }) ?? '';
  forAll(
    fc.uint8Array({ maxLength: 60, size: 'max' }),
    fc.integer({ min: 8, max: 20 }),
    fc.nat(70),
    fc.nat(70),
    (bytes, size, offset, maxBytes) => {
      const folder = newFolder();
      for (let at = 0; at < bytes.length; at += size)
        writeFileSync(join(folder, `${size}.${at / size}`), bytes.subarray(at, at + size));
      expect([...(readLog(folder, { offset, maxBytes })?.bytes ?? [-1])]).toEqual([
        ...bytes.subarray(offset, offset + maxBytes),
      ]);
    },
  );
  forAll(anyText, fc.nat(limits.logTailBytes), (text, times) => {
    const folder = newFolder();
    writeLog(folder, text.slice(0, 20).repeat(times));
    expect(podExitSchema.shape.logTail.safeParse(readLogTail(folder)).error).toBeUndefined();
  });
});

it("makes of a TPU worker's damaged metadata a refusal, or facts that the coordinator takes", async () => {
  const attributes = fc.record({
    'agent-worker-number': fc.oneof(fc.constant('1'), damaged('1')),
    'worker-network-endpoints': damaged('a:1:10.0.0.1,b:2:10.0.0.2'),
    'tpu-env': damaged("ACCELERATOR_TYPE: 'v5litepod-16'\r\nHOST_BOUNDS: '2,2,1'\n"),
  });
  await forAll(attributes, async (values) => {
    const metadata = { read: async (key: string) => values[key.replace('instance/attributes/', '')] };
    const { address = '10.0.0.9', tpuEnv } =
      (await valueOrRefusal(MusterError, () => identifyWorker(metadata, 'slice'))) ?? {};
    expect(hostFactsSchema.pick({ address: true, tpuEnv: true }).safeParse({ address, tpuEnv }).error).toBeUndefined();
  });
});
