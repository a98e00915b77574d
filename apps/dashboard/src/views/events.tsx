import type { FleetEvent } from '@muster/model';
import type { VNode } from 'preact';
import { searchOf } from '../data/api.ts';
import { place, replacePlace } from '../data/location.ts';
import { usePoll } from '../data/poll.ts';
import { useShared } from '../data/shared.ts';
import { Choice, Empty, Page, Search, Select } from '../parts/layout.tsx';
import { Badge, Link, Time } from '../parts/marks.tsx';
import { type Column, Table } from '../parts/table.tsx';

const PAGE = 100;
const EVERY_MS = 2000;
const KINDS = ['', 'Host', 'Job', 'InstanceSet', 'Pool', 'Claim', 'ScaleGroup', 'Slice', 'Fleet'];
const KIND_OPTIONS = KINDS.map((kind): [string, string] => [kind, kind || 'All kinds']);

const COLUMNS: Column<FleetEvent>[] = [
  ['Time', ({ at }) => <Time time={at} />],
  [
    'Subject',
    (event) => (
      <>
        <span class="muted">{event.kind}</span> {event.kind !== 'Fleet' && <Link {...event} />}
      </>
    ),
  ],
  ['Event', ({ type, warning }) => <Badge tone={warning ? 'warn' : 'plain'}>{type}</Badge>],
  ['Message', ({ message }) => message, 'wide'],
];

export function EventsView(): VNode {
  const { kind = '', namespace, name = '', warnings = '', before } = useShared(place).query;
  const filter = { kind, namespace, name, warnings };
  const query = { ...filter, name: name.trim(), before, limit: PAGE };
  const { data, error } = usePoll('GET /api/v1/events', { query }, EVERY_MS);
  const set = (field: string) => (value: string) =>
    replacePlace(['events'], { ...filter, namespace: field === 'warnings' ? namespace : undefined, [field]: value });
  const empty =
    kind || name || warnings || before ? (
      <Empty title="No event matches" link={['#/events', 'Show all events']} />
    ) : (
      <Empty title="Nothing has happened yet">All that Muster sees and decides is listed here, with its reason.</Empty>
    );
  return (
    <Page
      title="Events"
      tools={
        <>
          <Search label="Exact name" value={name} onChange={set('name')} />
          <Select label="Kind" value={kind} options={KIND_OPTIONS} onChange={set('kind')} />
          <Choice
            label="Severity"
            value={warnings}
            options={{ '': 'All', true: 'Warnings' }}
            onChange={set('warnings')}
          />
        </>
      }
    >
      <div class="card">
        <Table rows={data?.items} error={error} first={PAGE} columns={COLUMNS} empty={empty} />
      </div>
      <div class="tools">
        {before && <a href={`#/events${searchOf(filter)}`}>Newest</a>}
        {data?.items.length === PAGE && (
          <a href={`#/events${searchOf({ ...filter, before: data.items.at(-1)?.number })}`}>Older</a>
        )}
      </div>
    </Page>
  );
}
