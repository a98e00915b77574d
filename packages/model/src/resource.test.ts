import { describe, expect, it } from 'vitest';
import { check, demandOf, formatPath, manifestSchema, parse, parseCoordinatorUrl, parseDurationMs } from './index.ts';

const jobWith = (spec, template) => ({
  apiVersion: 'muster.dev/v1',
  kind: 'Job',
  metadata: { name: 'train' },
  spec: { ...spec, template: { command: ['train'], ...template } },
});
const problemsOf = (manifest) =>
  check(manifestSchema, manifest).problems.map(({ path, message }) => `${formatPath(path)}: ${message}`);

describe('a job manifest', () => {
  it('gets the documented defaults', () => {
    expect(parse(manifestSchema, jobWith())).toMatchObject({
      metadata: { namespace: 'default' },
      spec: {
        replicas: 1,
        priority: 0,
        template: { chips: 0 },
        recovery: {
          restart: 'job',
          mode: 'grace',
          graceSeconds: 30,
          retries: 3,
          onSubHealth: 'ignore',
          onDisconnect: 'freeze',
        },
      },
    });
  });

  it('has every problem named by its field, misspelt keys included', () => {
    const manifest = jobWith(
      { replicas: 10_001, recovery: { retrys: 1, retries: 101 } },
      { chips: 1.5, memory: 16, env: { 'A-B': 'x', C: null } },
    );
    expect(problemsOf(manifest)).toEqual([
      expect.stringMatching(/^spec\.replicas: .*10000/),
      expect.stringMatching(/^spec\.template\.env\.A-B: a variable name/),
      expect.stringMatching(/^spec\.template\.env\.C: must be text/),
      expect.stringMatching(/^spec\.template\.chips: must be a whole number, or a share/),
      expect.stringMatching(/^spec\.template\.memory: .*with a unit/),
      expect.stringMatching(/^spec\.recovery\.retries: .*100/),
      expect.stringMatching(/^spec\.recovery\.retrys: unknown field; the fields here are restart/),
    ]);
  });

  it('reads numbers and booleans as text where text is meant', () => {
    const { template } = parse(
      manifestSchema,
      jobWith({}, { command: ['sleep', 5], env: { A: 3, B: true }, chipModels: [310] }),
    ).spec;
    expect(template).toMatchObject({ command: ['sleep', '5'], env: { A: '3', B: 'true' }, chipModels: ['310'] });
  });

  it('refuses a template too large to start', () => {
    expect(problemsOf(jobWith({}, { env: { BIG: 'x'.repeat(100_000) } }))).toEqual([
      'spec.template: is larger than the limit of 96 KiB',
    ]);
  });

  it.each([
    [
      { chips: 0.29, cpu: '500m', memory: '16Gi' },
      { chipShare: 290, milliCpu: 500, memoryMiB: 16_384 },
    ],
    [
      { chips: 8, cpu: 1.5, memory: '2 GB' },
      { chipShare: 1000, milliCpu: 1500, memoryMiB: 1908 },
    ],
    [{}, { chipShare: 0, milliCpu: 0, memoryMiB: 0 }],
  ])('turns %j into whole units', (template, demand) => {
    expect(demandOf(parse(manifestSchema, jobWith({}, template)).spec.template)).toEqual(demand);
  });
});

describe('settings as people type them', () => {
  it('reads durations', () => {
    expect(['250ms', '2s', '1.5m', '1h', '3', 'soon', '-1s'].map(parseDurationMs)).toEqual([
      250,
      2000,
      90_000,
      3_600_000,
      3000,
      NaN,
      NaN,
    ]);
  });

  it('allows plain HTTP on loopback only, unless asked', () => {
    expect(parseCoordinatorUrl('http://[::1]:7420', { allowPlainHttp: false }).port).toBe('7420');
    expect(parseCoordinatorUrl('http://muster.test', { allowPlainHttp: true }).host).toBe('muster.test');
    expect(() => parseCoordinatorUrl('http://127.0.0.1.muster.test', { allowPlainHttp: false })).toThrow('unencrypted');
    expect(() => parseCoordinatorUrl('localhost:7420', { allowPlainHttp: false })).toThrow('not a coordinator URL');
  });
});
