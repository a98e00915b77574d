import { formatDuration, type HostReadings } from '@muster/model';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Polled } from '../data/poll.ts';
import { number } from '../format.ts';
import { Card, Empty, Loading, Select } from './layout.tsx';
import { Simulated } from './marks.tsx';

/** `at` is the place in a reading's point. */
const MEASURES = [
  { label: 'Load', unit: '%', at: 3, scale: 1, leastTop: 100 },
  { label: 'Temperature', unit: '°C', at: 1, scale: 1, leastTop: 100 },
  { label: 'Power', unit: 'W', at: 2, scale: 1, leastTop: 100 },
  { label: 'Memory', unit: 'GB', at: 4, scale: 1 / 1024, leastTop: 20 },
];

export function Readings({ data, error, simulated }: Polled<HostReadings> & { simulated: boolean }): VNode {
  const [chosen, choose] = useState('');
  const chips = data?.chips ?? [];
  const spanSeconds = Math.max(1, ...chips.map(({ points }) => points[0]?.[0] ?? 0));
  const measures = MEASURES.filter(({ at }) => chips.some(({ points }) => points.some((point) => point[at] !== null)));
  const options: [string, string][] = [
    ['', 'All chips'],
    ...chips.map(({ id }): [string, string] => [String(id), `Chip ${id}`]),
  ];
  return (
    <Card
      title="Readings"
      aside={
        <>
          up to the last hour, one line for each chip {simulated && <Simulated />}{' '}
          {data && error && `Out of date: ${error}.`}
        </>
      }
      tools={
        measures.length > 0 && <Select label="Chip to pick out" value={chosen} options={options} onChange={choose} />
      }
    >
      {!data && <Loading error={error} />}
      {data && measures.length === 0 && (
        <Empty title="No measurements">This host's probe reads no load, temperature, power or memory.</Empty>
      )}
      {measures.length > 0 && (
        <div class="charts">
          {measures.map((measure) => (
            <Chart {...measure} chips={chips} chosen={chosen} spanSeconds={spanSeconds} />
          ))}
        </div>
      )}
    </Card>
  );
}

type ChartProps = (typeof MEASURES)[number] & { chips: HostReadings['chips']; chosen: string; spanSeconds: number };

function Chart({ label, unit, at, scale, leastTop, chips, chosen, spanSeconds }: ChartProps): VNode {
  const lines = chips.map(({ id, points }) => ({
    isPicked: chosen === '' || chosen === String(id),
    points: points.flatMap((point) =>
      typeof point[at] === 'number' ? [{ ago: point[0], value: point[at] * scale }] : [],
    ),
  }));
  const highest = Math.max(leastTop, ...lines.map(({ points }) => Math.max(...points.map(({ value }) => value))));
  const top = Math.ceil(highest / leastTop) * leastTop;
  const latest = lines
    .flatMap(({ isPicked, points }) => (isPicked ? points.slice(-1) : []))
    .map(({ value }) => Math.round(value));
  const range = [...new Set([Math.min(...latest), Math.max(...latest)])].map(number).join('–');
  return (
    <figure>
      <figcaption>
        {label} <strong>{latest.length > 0 && `${range} ${unit}`}</strong>
      </figcaption>
      <div class="axis up">
        <span>{number(top)}</span>
        <span>{number(top / 2)}</span>
        <span>0</span>
      </div>
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
        <path class="grid" d="M0 0H100M0 50H100M0 100H100" />
        {lines.map(({ isPicked, points }) => (
          <polyline
            class={isPicked ? '' : 'faint'}
            points={points
              .map(({ ago, value }) => `${100 - (ago / spanSeconds) * 100},${100 - (value / top) * 100}`)
              .join(' ')}
          />
        ))}
      </svg>
      <div class="axis along">
        <span>{formatDuration(spanSeconds * 1000)} ago</span>
        <span>now</span>
      </div>
    </figure>
  );
}
