import { expect, test } from 'vitest';
import { conditionsOf } from './conditions.ts';

const job = (phase: string) => ({ kind: 'Job', status: { phase, reason: '', pods: [{ ready: true }] } });
const pool = (updated: number) => ({
  kind: 'Pool',
  spec: { capacity: { poolMin: 3, poolMax: 3, bufferMin: 0 } },
  status: { total: 3, allocated: 1, available: 2, updated, reason: '' },
});

function conditionsAt(generation: number, view: object | undefined, refusal?: string, conditions: object[] = []) {
  const objection = refusal && { reason: refusal, message: '' };
  return conditionsOf({ object: { metadata: { generation }, status: { conditions } }, view, objection } as never);
}

test.for<[string, object | undefined, string | undefined, string[]]>([
  ['a waiting job', job('Pending'), undefined, ['Accepted', '!Ready', 'Reconciling']],
  ['a running job', job('Running'), undefined, ['Accepted', 'Ready']],
  ['a complete job', job('Succeeded'), undefined, ['Accepted', 'Complete']],
  ['a failed job', job('Failed'), undefined, ['Accepted', '!Ready', 'Failed', 'Stalled']],
  ['a refused object', undefined, 'Invalid', ['Stalled']],
  ['one that awaits its pods', undefined, 'Recovering', ['Reconciling']],
  ['a pool with idle pods of an old template', pool(1), undefined, ['Accepted', '!Ready', 'Reconciling']],
  ['a pool whose only old pod is claimed', pool(2), undefined, ['Accepted', 'Ready']],
])('kstatus reads %s rightly', ([, view, refusal, expected]) => {
  const shown = conditionsAt(1, view, refusal).filter(({ type, status }) => status === 'True' || type === 'Ready');
  expect(shown.map(({ type, status }) => (status === 'True' ? type : `!${type}`))).toEqual(expected);
});

test('Ready stays at the generation that was last followed', () => {
  let conditions = conditionsAt(1, job('Running'));
  const readyAfter = (generation: number, refusal?: string) =>
    (conditions = conditionsAt(generation, job('Running'), refusal, conditions)).find(({ type }) => type === 'Ready');
  const edits = [readyAfter(2, 'Invalid'), readyAfter(3, 'Invalid'), readyAfter(4)];
  expect(edits.map((ready) => ready?.observedGeneration)).toEqual([1, 1, 4]);
});
