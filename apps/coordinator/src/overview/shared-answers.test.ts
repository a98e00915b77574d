import { expect, it } from 'vitest';
import { sharedAnswers } from './shared-answers.ts';

it('works a costly answer out once for all who ask meanwhile, after they asked, and apart for each key', async () => {
  const share = sharedAnswers<string>();
  let rounds = 0;
  const ask = (key: string) =>
    share(key, () => {
      for (const until = performance.now() + 20; performance.now() < until;);
      return `${key} ${++rounds}`;
    });
  const [first, ...later] = await Promise.all(['a', 'a', 'a', 'b'].map(ask));
  expect(first).toBe('a 1');
  expect(later[0]).toMatch(/^a [23]$/);
  expect(later[1]).toBe(later[0]);
  expect(later[2]).toMatch(/^b [23]$/);
  expect(rounds).toBe(3);
});
