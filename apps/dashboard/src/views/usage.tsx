import { sum, type Usage } from '@muster/model';
import type { VNode } from 'preact';
import { useQuery } from '../data/location.ts';
import { usePoll } from '../data/poll.ts';
import { number, percent } from '../format.ts';
import { Card, Choice, Empty, Loading, Page, Stats } from '../parts/layout.tsx';
import { Meter, Time } from '../parts/marks.tsx';
import { type Column, Table, TableCard } from '../parts/table.tsx';

type Row = Usage['namespaces'][number];
type Loss = { namespace?: string; cause: string; amount: number };
type Use = keyof typeof USES;

const EVERY_MS = 30_000;
const PERIODS = { '1d': 'Day', '7d': 'Week', '30d': '30 days' };
const USES = {
  running: 'Running',
  starting: 'Starting',
  lost: 'Lost',
  claimed: 'Claimed',
  standby: 'Standby',
  waiting: 'Waited for',
};
const CAUSES: Partial<Record<string, string>> = {
  NodeUnhealthy: 'A host failed',
  CardUnhealthy: 'A chip failed',
  SubHealthFault: 'A chip was sub-healthy',
  'pod-failed': 'The program crashed',
  Hung: 'The program hung',
  Drained: 'A host was drained',
  Disconnected: 'A host was cut off',
  lost: 'Host lost',
  PodDeleted: 'A pod was deleted',
  NotReady: 'The gang did not get ready',
  PredecessorStuck: 'An old pod would not end',
};

function hours(amount: number): string {
  return amount > 0 && amount < 0.01 ? '<0.01' : number(amount < 100 ? amount : Math.round(amount));
}

const COLUMNS: Column<Row>[] = [
  ['Namespace', ({ namespace }) => namespace, 'wide'],
  ['Goodput', ({ goodput }) => (goodput === null ? '–' : <Meter share={goodput} label={percent(goodput)} />)],
  ...Object.entries(USES).map(([use, label]): Column<Row> => [label, (row) => hours(row[use as Use]), 'number']),
];

export function UsageView(): VNode {
  const [period, setPeriod] = useQuery('period', '7d');
  const { data, error } = usePoll('GET /api/v1/usage', { query: { period } }, EVERY_MS);
  return (
    <Page
      title="Usage"
      aside={
        data && (
          <span class="muted">
            Chip-hours since <Time time={data.since} />
          </span>
        )
      }
      tools={<Choice label="Period" value={period} options={PERIODS} onChange={setPeriod} />}
    >
      {data ? <Report {...data} /> : <Loading error={error} />}
    </Page>
  );
}

function Report({ namespaces, capacity, unavailableByCause }: Usage): VNode {
  const total = (...uses: Use[]): number => sum(namespaces.flatMap((row) => uses.map((use) => row[use])));
  const held = total('running', 'starting', 'lost');
  const losses = namespaces.flatMap(({ namespace, lostByCause }) =>
    Object.entries(lostByCause).map(([cause, amount]) => ({ namespace, cause, amount })),
  );
  return (
    <>
      <Stats
        items={[
          ['Goodput', held > 0 ? percent(total('running') / held) : '–', "of jobs' chip time was spent running"],
          ['At work', hours(total('running', 'claimed')), 'running jobs and claimed pods'],
          ['Lost', hours(total('lost')), 'from each fault until the job ran again'],
          ['Capacity', hours(capacity), 'of the whole fleet'],
        ]}
      />
      <TableCard
        title="By namespace"
        rows={namespaces.toSorted((a, b) => b.running - a.running)}
        columns={COLUMNS}
        empty={<Empty title="No chip was used in this period">Chip time is counted from the first job or pool.</Empty>}
      />
      <div class="pair">
        <Card title="Lost by jobs">
          <Causes rows={losses} empty="No job lost time" />
        </Card>
        <Card title="Chips out of service">
          <Causes
            rows={Object.entries(unavailableByCause).map(([cause, amount]) => ({ cause, amount }))}
            empty="No chip was out of service"
          />
        </Card>
      </div>
    </>
  );
}

function Causes({ rows, empty }: { rows: Loss[]; empty: string }): VNode {
  const sorted = rows.filter(({ amount }) => amount > 0).sort((a, b) => b.amount - a.amount);
  return (
    <Table
      rows={sorted}
      first={12}
      empty={<Empty title={empty} />}
      columns={[
        [
          'Cause',
          ({ cause, namespace }) => (
            <>
              {CAUSES[cause] ?? cause.charAt(0).toUpperCase() + cause.slice(1)}{' '}
              {namespace && <span class="muted">in {namespace}</span>}
            </>
          ),
          'wide',
        ],
        ['', ({ amount }) => <Meter share={amount / (sorted[0]?.amount ?? 1)} />],
        ['Chip-hours', ({ amount }) => hours(amount), 'number'],
      ]}
    />
  );
}
