import { EventEmitter } from 'node:events';
import { setImmediate as turn } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { MOST_TURNS_YIELDED, WaitingLine } from './waiting-line.ts';

function lineOf(...callers: string[]) {
  const server = new EventEmitter();
  const line = new WaitingLine(server);
  const outcomes: string[] = [];
  callers.forEach((caller, at) =>
    line.wait(caller).then(
      () => outcomes.push(`${caller}${at}`),
      ({ code }) => outcomes.push(`${caller}${at} ${code}`),
    ),
  );
  return { server, outcomes };
}

it('lets one caller go in each turn, and gives its place to its latest connection', async () => {
  const { outcomes } = lineOf('a', 'b', 'a');
  await turn();
  expect(outcomes).toEqual(['a0 conflict', 'a2']);
  await turn();
  expect(outcomes).toEqual(['a0 conflict', 'a2', 'b1']);
});

it('yields to connections that are being accepted, but not for ever', async () => {
  const { server, outcomes } = lineOf('a', 'b');
  const gone = [];
  for (let turns = 0; turns <= MOST_TURNS_YIELDED; turns++) {
    server.emit('connection');
    await turn();
    gone.push(outcomes.length);
  }
  expect(gone).toEqual([...Array(MOST_TURNS_YIELDED).fill(0), 1]);
});
