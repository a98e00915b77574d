import { PassThrough } from 'node:stream';
import { setImmediate as settle } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { turns } from './turns.ts';

it('serves a few at a time, in order, and gives no turn away for one that left the line', async () => {
  const awaitTurn = turns(2);
  const responses = Array.from({ length: 5 }, () => new PassThrough());
  const served: number[] = [];
  responses.forEach((response, at) => void awaitTurn(response).then(() => response.destroyed || served.push(at)));
  for (const [closing, expected] of [
    [2, [0, 1]],
    [1, [0, 1, 3]],
    [3, [0, 1, 3, 4]],
  ] as const) {
    responses[closing].destroy();
    await settle();
    expect(served).toEqual(expected);
  }
});
