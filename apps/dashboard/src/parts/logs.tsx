import { messageOf, type NamedPod } from '@muster/model';
import type { VNode } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { type Answer, call } from '../data/api.ts';
import { useQuery } from '../data/location.ts';
import { repeat } from '../data/poll.ts';
import { Card, Empty, Select } from './layout.tsx';

const POLL_MS = 500;
const KEPT_CHARACTERS = 128 * 1024;
const LONGEST_STRIDE_BYTES = 32 * 2 ** 20;
// oxlint-disable-next-line no-control-regex -- A terminal's colour codes start with one.
const COLOUR_CODES = /\x1b\[[\d;]*[A-Za-z]/g;

type Chunk = Answer<'GET /api/v1/namespaces/:namespace/pods/:name/log'>;

export function Logs({ namespace, pods }: { namespace: string; pods: NamedPod[] }): VNode {
  const [rank, setRank] = useQuery('rank', '0');
  const pod = pods.find((each) => String(each.rank) === rank);
  const options = pods.map((each): [string, string] => [String(each.rank), `Rank ${each.rank} on ${each.host}`]);
  return (
    <Card
      title="Log"
      aside={pod && `attempt ${pod.attempt}`}
      tools={pods.length > 0 && <Select label="Rank" value={rank} options={options} onChange={setRank} />}
    >
      {pod ? (
        <Output key={`${pod.name}/${pod.attempt}`} namespace={namespace} name={pod.name} />
      ) : (
        <Empty title={`Rank ${rank} has no pod now`}>Its output shows here once it starts.</Empty>
      )}
    </Card>
  );
}

function Output(params: { namespace: string; name: string }): VNode {
  const [text, setText] = useState('');
  const [note, setNote] = useState('');
  const box = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);

  useEffect(() => {
    const decoder = new TextDecoder();
    const read = (offset: number): Promise<Chunk> =>
      call('GET /api/v1/namespaces/:namespace/pods/:name/log', { params, query: { offset } });
    let offset = 0;
    return repeat(async (signal) => {
      try {
        let chunk = await read(offset);
        if (chunk.nextOffset - chunk.offset > KEPT_CHARACTERS) chunk = await lastChunk(read, chunk);
        if (signal.aborted) return null;
        const gap = chunk.offset > offset ? '[earlier output is left out; "muster logs" has all that is kept]\n' : '';
        const added = decoder.decode(
          Uint8Array.from(atob(chunk.base64), (byte) => byte.charCodeAt(0)),
          { stream: true },
        );
        setText((before) => (before + gap + added).slice(-2 * KEPT_CHARACTERS).replaceAll(COLOUR_CODES, ''));
        setNote(chunk.ended ? 'The pod has ended.' : '');
        if (chunk.ended) return null;
        offset = chunk.nextOffset;
      } catch (error) {
        setNote(`The log cannot be read now: ${messageOf(error)}.`);
      }
      return POLL_MS;
    });
  }, []);

  useLayoutEffect(() => {
    if (isAtEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [text, note]);

  return (
    <pre
      ref={box}
      class="log"
      tabIndex={0}
      aria-label="Output"
      onScroll={({ currentTarget: { scrollTop, clientHeight, scrollHeight } }) =>
        (isAtEnd.current = scrollTop + clientHeight >= scrollHeight - 8)
      }
    >
      {text}
      <span class="muted">{note || (text === '' && 'No output yet.')}</span>
    </pre>
  );
}

/** Strides towards the end of a long log instead of reading it all. */
async function lastChunk(read: (offset: number) => Promise<Chunk>, from: Chunk): Promise<Chunk> {
  let best = from;
  for (let stride = LONGEST_STRIDE_BYTES; stride >= KEPT_CHARACTERS; stride /= 2) {
    const chunk = await read(best.offset + stride);
    if (chunk.base64 !== '') best = chunk;
  }
  return best;
}
