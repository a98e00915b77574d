import { setTimeout as sleep } from 'node:timers/promises';

/** The share of the coordinator's time that working out answers may take. */
const TIME_SHARE = 0.025;
const LONGEST_WAIT_MS = 1000;

/**
 * For a costly answer that many ask for. Those who ask soon after it was worked out wait a little, and share the next,
 * so no answer is older than its question. `key` is the same for all who may share one.
 */
export function sharedAnswers<T>(): (key: string, work: () => T) => Promise<T> {
  const awaited = new Map<string, Promise<T>>();
  let restedAt = 0;

  function timed(work: () => T): T {
    const startedAt = performance.now();
    const answer = work();
    const now = performance.now();
    restedAt = now + Math.min((now - startedAt) / TIME_SHARE, LONGEST_WAIT_MS);
    return answer;
  }

  return async (key, work) => {
    const waitMs = restedAt - performance.now();
    if (waitMs < 1 && !awaited.has(key)) return timed(work);
    const answer =
      awaited.get(key) ??
      sleep(waitMs).then(() => {
        awaited.delete(key);
        return timed(work);
      });
    awaited.set(key, answer);
    return answer;
  };
}
