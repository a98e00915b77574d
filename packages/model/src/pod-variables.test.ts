import { describe, expect, it } from 'vitest';
import { check, formatPath, kinds, launcherOf, manifestSchema } from './index.ts';

const capacity = { bufferMin: 0, bufferMax: 0, poolMin: 0, poolMax: 1 };

function specOf(kind: string, fields: object) {
  if (kind === 'Claim') return { pool: 'warm', ...fields };
  return { template: { command: ['train'], chips: 2, ...fields }, ...(kind === 'Pool' && { capacity }) };
}

function problemsOf(kind: string, fields: object) {
  const manifest = { apiVersion: 'muster.dev/v1', kind, metadata: { name: 'x' }, spec: specOf(kind, fields) };
  const { problems = [] } = check(manifestSchema, manifest);
  return problems.map(({ path, message }) => `${formatPath(path)}: ${message}`);
}

describe.each(['Job', 'InstanceSet', 'Pool', 'Claim'])('the env of a %s', (kind) => {
  it.each([
    ['CUDA_VISIBLE_DEVICES', 'confines each pod'],
    ['ASCEND_RT_VISIBLE_DEVICES', 'confines each pod'],
    ['TPU_VISIBLE_CHIPS', 'confines each pod'],
    ['CUDA_DEVICE_ORDER', 'always PCI_BUS_ID'],
    ['MUSTER_PORT', 'Muster sets it'],
    ['MUSTER_PEERS', 'Muster sets it'],
    ['MUSTER_FOLDER', 'Muster starts the pod with it'],
  ])('cannot name %s', (name, reason) => {
    const problem = expect.stringMatching(`env.${name}: ${name} would be ignored: .*${reason}`);
    expect(problemsOf(kind, { env: { [name]: '1' } })).toEqual([problem]);
  });

  it('may name what is not replaced', () => {
    const env = {
      MUSTER_URL: 'u',
      MUSTER_TOKEN: 't',
      CUDA_DEVICE_ORDER: 'PCI_BUS_ID',
      RANK: '0',
      RANK_TABLE_FILE: 'f',
    };
    expect(problemsOf(kind, { env })).toEqual([]);
  });

  it('is not checked in what is stored and shown', () => {
    const { success } = kinds[kind].schema.shape.spec.safeParse(specOf(kind, { env: { CUDA_VISIBLE_DEVICES: '1' } }));
    expect(success).toBe(true);
  });
});

it.each([
  ['LOCAL_RANK', { processes: 'perChip' }],
  ['JAX_PROCESS_ID', { processes: 'perChip' }],
  ['MUSTER_PORT_METRICS', { ports: ['metrics'] }],
  ['MUSTER_ASSIGNMENT', { preload: true }],
  ['MUSTER_PROGRESS_FILE', { progress: { timeoutSeconds: 1 } }],
  ['ASCEND_VISIBLE_DEVICES', { image: 'trainer' }],
])('%s is refused in env and secretEnv only with %j', (name, fields) => {
  for (const field of ['env', 'secretEnv']) {
    const entry = { [field]: { [name]: 'x' } };
    expect(problemsOf('Job', entry)).toEqual([]);
    expect(problemsOf('Job', { ...entry, ...fields })).toEqual([expect.stringContaining(`${field}.${name}: `)]);
  }
});

it("refuses each kind's own variables", () => {
  const env = { MUSTER_RANK: 'x', INSTANCE_INDEX: 'x', MUSTER_CLAIM: 'x' };
  const refused = (kind: string) => problemsOf(kind, { env }).map((problem) => /env\.(\w+)/.exec(problem)?.[1]);
  expect(['Job', 'InstanceSet', 'Pool', 'Claim'].map(refused)).toEqual([
    ['MUSTER_RANK'],
    ['MUSTER_RANK', 'INSTANCE_INDEX'],
    ['MUSTER_CLAIM'],
    ['MUSTER_CLAIM'],
  ]);
});

it("checks a podTemplate's container too", () => {
  const env = ['MUSTER_POD', 'EPOCHS', 'CUDA_VISIBLE_DEVICES'].map((name) => ({ name, value: '1' }));
  const podTemplate = { spec: { containers: [{ image: 'trainer', env }] } };
  expect(problemsOf('Job', { podTemplate, env: { EPOCHS: '2' } })).toEqual([
    "spec.template.env.EPOCHS: EPOCHS would be ignored: the podTemplate's container sets it too",
    expect.stringContaining('containers[0].env[0]: MUSTER_POD would be ignored'),
  ]);
});

it.each([
  [['/opt/venv/bin/torchrun', 'train.py'], 'torchrun'],
  [['python3.12', '-u', '-m', 'torch.distributed.run', 'train.py'], 'torch.distributed.run'],
  [['bash', '-lc', 'DEBUG=1 exec accelerate launch train.py'], 'accelerate launch'],
  [['swift', 'sft'], 'swift sft'],
  [['swift', 'build'], undefined],
  [['python', 'torchrun.py'], undefined],
  [['python', 'train.py', 'deepspeed'], undefined],
  [['python'], undefined],
])('a process for each chip does not go with the launcher in %j', (command, launcher) => {
  expect(launcherOf(command)).toBe(launcher);
  expect(problemsOf('Job', { command })).toEqual([]);
  const [problem = ''] = problemsOf('Job', { command, processes: 'perChip' });
  expect(/processes: (.*) starts a process for each chip by itself/.exec(problem)?.[1]).toBe(launcher);
});
