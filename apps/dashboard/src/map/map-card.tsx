import type { HostBrief } from '@muster/model';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { hosts as allHosts } from '../data/fleet.ts';
import { useQuery } from '../data/location.ts';
import { usePoll } from '../data/poll.ts';
import { useShared } from '../data/shared.ts';
import { counted, matches, number } from '../format.ts';
import { Card, Choice, Empty, Loading, Search, Select } from '../parts/layout.tsx';
import { ChipMap } from './chip-map.tsx';
import { BY_HEALTH, byMeasure, byOwner, type Colouring, hasTrouble, largestOwners } from './colouring.ts';

const READINGS_EVERY_MS = 10_000;
/** Fewer hosts than this have their names anyway. */
const NAMES_OFFERED_FROM = 50;
const COLOURINGS = { health: 'Health', owner: 'Owner', load: 'Load', temperature: 'Temperature' };
const FILTERS: Record<string, [string, (host: HostBrief) => boolean]> = {
  all: ['All hosts', () => true],
  trouble: ['In trouble', hasTrouble],
  out: ['Taking no work', ({ unschedulable }) => unschedulable !== null],
  busy: ['With work', ({ chips }) => chips.some((chip) => chip[3] > 0)],
  idle: ['Idle', ({ chips }) => chips.every((chip) => chip[3] === 0)],
};

export function MapCard(): VNode {
  const hosts = useShared(allHosts);
  const [search, setSearch] = useQuery('q');
  const [filter, setFilter] = useQuery('show', 'all');
  const [by, setBy] = useQuery('by', 'health');
  const [zoom, setZoom] = useQuery('zoom', 'fit');
  const shown = useMemo(() => {
    const passes = FILTERS[filter]?.[1] ?? (() => true);
    return (hosts ?? []).filter((host) => passes(host) && (search === '' || matches(search, textOf(host))));
  }, [hosts, search, filter]);
  const colouring = useColouring(by, shown);

  if (!hosts?.length) return <Card title="Map">{hosts ? <NoHosts /> : <Loading />}</Card>;
  return (
    <Card
      title="Map"
      aside={(shown.length < hosts.length ? `${number(shown.length)} of ` : '') + counted(hosts.length, 'host')}
      tools={
        <>
          <Search label="Host, label, model or job" value={search} onChange={setSearch} />
          <Select
            label="Hosts to show"
            value={filter}
            options={Object.entries(FILTERS).map(([name, [label]]) => [name, label])}
            onChange={setFilter}
          />
          {hosts.length >= NAMES_OFFERED_FROM && (
            <Choice label="Zoom" value={zoom} options={{ fit: 'Fit', names: 'Names' }} onChange={setZoom} />
          )}
          <Choice label="Colour by" value={by} options={COLOURINGS} onChange={setBy} />
        </>
      }
    >
      <ul class="legend" aria-label="Legend">
        {colouring.legend.map(({ colour, label, mark }) => (
          <li>
            <span style={{ background: `var(--${colour})` }}>{mark}</span>
            {label}
          </li>
        ))}
      </ul>
      {shown.length > 0 ? (
        <ChipMap hosts={shown} colouring={colouring} named={zoom === 'names'} />
      ) : (
        <Empty title="No host matches" link={['#/', 'Show all hosts']} />
      )}
    </Card>
  );
}

function NoHosts(): VNode {
  const command = `muster-agent run --coordinator ${location.origin} --join-token-file join.token --data-dir agent`;
  return (
    <Empty title="No host has joined yet" command={command}>
      Start an agent on each host, with the join.token from the coordinator's data folder. Add --simulate 910b:8 to try
      it without chips.
    </Empty>
  );
}

/** The same object for as long as it colours alike, so that the map need not be drawn anew. */
function useColouring(by: string, hosts: HostBrief[]): Colouring {
  const measure = by === 'load' || by === 'temperature' ? by : undefined;
  const readings = usePoll('GET /api/v1/readings', measure ? {} : null, READINGS_EVERY_MS).data;
  const owners = useMemo(() => (by === 'owner' ? largestOwners(hosts).sort() : []), [by, hosts]);
  return useMemo(() => {
    if (measure) return byMeasure(measure, readings?.items ?? []);
    return by === 'owner' ? byOwner(owners) : BY_HEALTH;
  }, [by, readings, owners.join()]);
}

const texts = new WeakMap<HostBrief, string>();

function textOf(host: HostBrief): string {
  const { name, model, labels, chips } = host;
  const text =
    texts.get(host) ??
    [
      name,
      model,
      ...Object.entries(labels).map((pair) => pair.join('=')),
      ...new Set(chips.map((chip) => chip[4])),
    ].join(' ');
  texts.set(host, text);
  return text;
}
