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
    let timer: number | undefined;
    let isWanted = true;
    let data: Answer<C> | undefined;
    async function ask(): Promise<void> {
      if (input === null) return;
      if (!document.hidden) {
        let error: string | undefined;
        try {
          data = await call(route, input);
        } catch (thrown) {
          error = messageOf(thrown);
        }
        if (!isWanted) return;
        setPolled({ key, data, error });
      }
      timer = window.setTimeout(() => void ask(), document.hidden ? 1000 : everyMs);
    }
    void ask();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [key, everyMs]);
  return polled.key === key ? polled : {};
}
