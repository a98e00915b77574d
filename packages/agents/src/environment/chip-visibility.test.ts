import { expect, test } from 'vitest';
import { tpuBoundsOf, visibilityOf } from './chip-visibility.ts';

const tpus = [0, 1, 2, 3, 4, 5, 6, 7].map((id) => ({ id, vendor: 'tpu', logicId: id, uuid: `pci-${id}` }) as const);

test('Ascend chips are named by their present logic ids, ascending', () => {
  const chips = [3, 0, 1].map((logicId, id) => ({ id, vendor: 'ascend', logicId }) as const);
  expect(visibilityOf([0, 2], chips)).toEqual({ ASCEND_RT_VISIBLE_DEVICES: '1,3' });
});

const gpus = [0, 1, 2, 3].map(
  (id) => ({ id, vendor: 'nvidia', logicId: id, uuid: `GPU-${id}`, present: true, reportedHealth: 'OK' }) as const,
);

test('GPUs are named by index, in the order of the bus', () => {
  expect(visibilityOf([3, 1], gpus)).toEqual({ CUDA_VISIBLE_DEVICES: '1,3', CUDA_DEVICE_ORDER: 'PCI_BUS_ID' });
});

test.each([
  { present: false },
  { reportedHealth: 'UNKNOWN' },
  { codes: [{ code: 'GPU_NEEDS_RESET', severity: null }] },
])('GPUs past one that is %j are named by UUID', (lost) => {
  const all = gpus.map((gpu) => (gpu.id === 1 ? { ...gpu, ...lost } : gpu));
  expect(visibilityOf([0], all).CUDA_VISIBLE_DEVICES).toBe('0');
  expect(visibilityOf([0, 2], all).CUDA_VISIBLE_DEVICES).toBe('GPU-0,GPU-2');
});

test('GPUs that the driver has renumbered after a loss are named by their new indexes', () => {
  const all = gpus.map((gpu) =>
    gpu.id === 1 ? { ...gpu, present: false } : { ...gpu, logicId: [0, 1, 1, 2][gpu.id] },
  );
  expect(visibilityOf([2, 3], all).CUDA_VISIBLE_DEVICES).toBe('1,2');
});

test.each([
  [[5], '1,1,1'],
  [[2, 3], '1,2,1'],
  [[4, 5, 6, 7], '2,2,1'],
])('the TPUs %j of eight come with their bounds', (held, bounds) => {
  expect({ ...visibilityOf(held, tpus), ...tpuBoundsOf(held, tpus) }).toEqual({
    TPU_VISIBLE_CHIPS: held.join(','),
    TPU_HOST_BOUNDS: '1,1,1',
    TPU_CHIPS_PER_HOST_BOUNDS: bounds,
  });
});

test('a whole TPU host needs no variable, and a pod without chips sees none', () => {
  expect(visibilityOf([0, 1, 2, 3], tpus.slice(0, 4))).toEqual({});
  expect(tpuBoundsOf([0, 1, 2, 3], tpus.slice(0, 4))).toEqual({});
  expect(visibilityOf([], tpus)).toEqual({ TPU_VISIBLE_CHIPS: '' });
});
