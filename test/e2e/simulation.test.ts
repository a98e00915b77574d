import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { pathOf, PLANTED_BUGS, sourceWith } from '../simulation/planted-bugs.mjs';

const simulate = (...args) => spawnSync(process.execPath, ['test/simulation/main.mjs', ...args], { encoding: 'utf8' });

test('a batch runs until enough faults have taken effect, and tallies them', () => {
  const { status, stdout } = simulate('--faults', '5', '--from', '3', '--realm', 'hosts');
  expect(status, stdout).toBe(0);
  const [, total] = /^all +([\d,]+) /m.exec(stdout) ?? [];
  expect(Number(total?.replaceAll(',', ''))).toBeGreaterThanOrEqual(5);
  expect(stdout).toMatch(/^seeds 3 to \d+: \d+ faults, 0 seeds failed/m);
});

test('a count that is no number is refused', () => {
  expect(simulate('--faults', 'many')).toMatchObject({ status: 1, stderr: expect.stringContaining('whole number') });
});

test.each(PLANTED_BUGS)('there is still a place for the bug: $name', (bug) => {
  expect(sourceWith(bug)).not.toBe(readFileSync(pathOf(bug), 'utf8'));
});
