import { messageOf } from '@muster/model';
import { useEffect, useState } from 'preact/hooks';
import { type Answer, type Call, call, type Input } from './api.ts';

export interface Polled<T> {
  data?: T;
  error?: string;
}

/** Repeats a call while the page is visible; not at all when `input` is null. An error keeps the last answer. */
export function usePoll<C extends Call>(route: C, input: Input<C> | null, everyMs: number): Polled<Answer<C>> {
  const key = JSON.stringify([route, input]);
  const [polled, setPolled] = useState<Polled<Answer<C>> & { key?: string }>({});
  useEffect(() => {
    if (input === null) return undefined;
    let data: Answer<C> | undefined;
    return repeat(async (signal) => {
      if (!document.hidden) {
        let error: string | undefined;
        try {
          data = await call(route, input);
        } catch (thrown) {
          error = messageOf(thrown);
        }
        if (!signal.aborted) setPolled({ key, data, error });
      }
      return document.hidden ? 1000 : everyMs;
    });
  }, [key, everyMs]);
  return polled.key === key ? polled : {};
}

/** Runs `step`, and again after the pause in ms that it returns, until that is null. Returns how to stop. */
export function repeat(step: (stopped: AbortSignal) => Promise<number | null>): () => void {
  const stop = new AbortController();
  async function run(): Promise<void> {
    const pauseMs = stop.signal.aborted ? null : await step(stop.signal);
    if (pauseMs !== null) setTimeout(() => void run(), pauseMs);
  }
  void run();
  return () => stop.abort();
}
