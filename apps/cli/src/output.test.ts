import { plain } from '@muster/service';
import { expect, it } from 'vitest';
import { table } from './output.ts';

it('takes from text whatever would steer the terminal', () => {
  expect(plain('\u001b[31mred\u001b[0m \u001b]0;title\u0007a\rb\nc\bd\u202ee é中')).toBe('red a b c\uFFFDd\uFFFDe é中');
});

it('aligns columns by what is shown', () => {
  const rows = [
    ['NAME', 'RANK', 'REASON'],
    ['\u001b[1ma\u001b[0m', 10, ''],
  ];
  expect(table(rows)).toEqual(['NAME  RANK  REASON', 'a     10']);
});
