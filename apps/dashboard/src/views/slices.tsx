import type { ScaleGroup, Slice } from '@muster/model';
import type { VNode } from 'preact';
import { useQuery } from '../data/location.ts';
import { useWatch } from '../data/watch.ts';
import { byName, matches, newerFirst } from '../format.ts';
import { Empty, Page, Search } from '../parts/layout.tsx';
import { Ago, Link, Meter, State } from '../parts/marks.tsx';
import { type Column, TableCard } from '../parts/table.tsx';

const GROUP_COLUMNS: Column<ScaleGroup>[] = [
  ['Group', ({ metadata }) => <Link kind="ScaleGroup" {...metadata} />],
  [
    'Slices ready',
    ({ status: { slices, target } }) => (
      <Meter share={slices.READY / Math.max(target, 1)} label={`${slices.READY} of ${target}`} />
    ),
  ],
  ['Limits', ({ spec }) => `${spec.minSlices}–${spec.maxSlices}`, 'number'],
  ['Provider', ({ spec }) => spec.provider],
  ['Zones', ({ spec }) => spec.zones.map((zone) => <div>{zone}</div>)],
  [
    'Held back by',
    ({ status }) =>
      status.reason ||
      status.blocks.map(({ zone, message }) => (
        <div>
          {zone}: {message}
        </div>
      )),
    'wide',
  ],
];

const SLICE_COLUMNS: Column<Slice>[] = [
  ['Slice', ({ metadata }) => metadata.name],
  ['State', ({ status }) => <State is={status.state} />],
  ['Group', ({ spec, status }) => (status.orphaned ? 'none' : <Link kind="ScaleGroup" name={spec.scaleGroup} />)],
  ['Zone', ({ spec }) => spec.zone],
  [
    'Hosts joined',
    ({ metadata, status: { workers } }) => (
      <a href={`#/?q=${metadata.name}`}>
        {workers.filter(({ joined }) => joined).length} of {workers.length}
      </a>
    ),
    'number',
  ],
  [
    'Notes',
    ({ status }) => [status.reason, ...status.notes, status.idleSince && 'idle'].filter(Boolean).join('; '),
    'wide',
  ],
  ['Created', ({ metadata }) => <Ago time={metadata.createdAt} />],
];

export function SlicesView(): VNode {
  const [search, setSearch] = useQuery('q');
  const groups = useWatch('ScaleGroup')?.filter(({ metadata }) => matches(search, metadata.name));
  const slices = useWatch('Slice')?.filter(({ metadata, spec }) =>
    matches(search, `${metadata.name} ${spec.scaleGroup} ${spec.zone}`),
  );
  return (
    <Page
      title="Scale groups and slices"
      tools={<Search label="Group, slice or zone" value={search} onChange={setSearch} />}
    >
      <TableCard
        title="Scale groups"
        rows={groups?.sort((a, b) => byName(a.metadata.name, b.metadata.name))}
        columns={GROUP_COLUMNS}
        search={search}
        empty={
          <Empty title="No scale groups" command="muster apply -f examples/tpu/group.yaml">
            A scale group has a provider make hosts when work waits, and delete them when they are idle.
          </Empty>
        }
      />
      <TableCard
        title="Slices"
        rows={slices?.sort(newerFirst)}
        columns={SLICE_COLUMNS}
        search={search}
        empty={<Empty title="No slices">A slice is a set of hosts that are made and deleted as one.</Empty>}
      />
    </Page>
  );
}
