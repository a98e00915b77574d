import { describe, expect, test } from 'vitest';
import { demandOf, templateSchema } from './template.ts';

const GPU = 'nvidia.com/gpu';
const asking = (requests: object, rest = {}) => ({ resources: { requests }, ...rest });
const limited = (limits: object, rest = {}) => ({ resources: { limits }, ...rest });
const SIDECAR = { restartPolicy: 'Always' };
const read = (spec: object, fields = {}) =>
  templateSchema.safeParse({ image: 'train', podTemplate: { spec }, ...fields });

describe("a pod's demand", () => {
  test.each([
    ['sidecars come on top of cpu', { containers: [asking({ cpu: 9 }), asking({ cpu: '500m' })] }, { cpu: 2 }, 2500],
    ['a limit stands in for a request', { containers: [limited({ cpu: 3 })] }, {}, 3000],
    [
      'the largest init container counts',
      { initContainers: [asking({ cpu: 5 }), asking({ cpu: 4 })] },
      { cpu: 2 },
      5000,
    ],
    [
      'an init container runs beside earlier sidecars',
      { initContainers: [asking({ cpu: 1 }, SIDECAR), asking({ cpu: 4 })] },
      { cpu: 2 },
      5000,
    ],
    [
      'but not beside later ones',
      { initContainers: [asking({ cpu: 4 }), asking({ cpu: 1 }, SIDECAR)] },
      { cpu: 2 },
      4000,
    ],
    ['the overhead is added', { overhead: { cpu: '100m' } }, { cpu: 0.2 }, 300],
    ["the pod's own request replaces its containers'", { resources: { requests: { cpu: 6 } } }, { cpu: 2 }, 6000],
  ])('%s', (_rule, spec, fields, milliCpu) => {
    expect(demandOf(read(spec, fields).data!)).toEqual({ chipShare: 0, milliCpu, memoryMiB: 0 });
  });

  test('has every other resource by its name', () => {
    const main = limited({ [GPU]: 1, 'rdma/ib': 1, 'hugepages-2Mi': '4Mi', memory: '1Gi', 'example.com/none': 0 });
    const { data } = read({ containers: [main, asking({ 'ephemeral-storage': '1G', memory: '1M' })] });
    const others = { 'rdma/ib': 1, 'hugepages-2Mi': 4 << 20, 'ephemeral-storage': 1e9 };
    expect(demandOf(data!)).toEqual({ chipShare: 1000, milliCpu: 0, memoryMiB: 1025, others });
  });
});

describe('chips in a podTemplate', () => {
  test.each([{}, { chips: 8 }, { command: ['train'], processes: 'perChip' }])(
    "are the pod's chips, with %o",
    (fields) => {
      expect(read({ containers: [limited({ [GPU]: '8' })] }, fields).data?.chips).toBe(8);
    },
  );

  test.each([
    [{ containers: [limited({ [GPU]: 8 })] }, { chips: 4 }, 'asks for 8 of nvidia.com/gpu, but chips is 4'],
    [{ containers: [limited({ [GPU]: '500m' })] }, {}, 'asks for 0.5 of nvidia.com/gpu'],
    [{ containers: [limited({ [GPU]: 1, 'google.com/tpu': 1 })] }, {}, "the pod's chips are nvidia.com/gpu"],
    [{ containers: [{}, limited({ [GPU]: 1 })] }, {}, "only the pod's first container can hold chips"],
    [{ initContainers: [limited({ [GPU]: 2 })] }, { chips: 1 }, 'the pod has only 1'],
    [{ containers: [limited({ memory: '16GB' })] }, {}, 'must be a quantity'],
    [{ overhead: { cpu: -1 } }, {}, 'must be a quantity'],
  ])('are refused if they cannot be counted: %j', (spec, fields, message) => {
    expect(read(spec, fields).error?.issues.map((issue) => issue.message)).toEqual([expect.stringContaining(message)]);
  });
});
