import type { Job, JobPhase } from '@muster/model';
import type { VNode } from 'preact';
import { useQuery } from '../data/location.ts';
import { useWatch } from '../data/watch.ts';
import { matches, newerFirst, number, qualified } from '../format.ts';
import { Choice, Empty, Page, Search } from '../parts/layout.tsx';
import { Ago, Link, State } from '../parts/marks.tsx';
import { type Column, Table, TableCard } from '../parts/table.tsx';

const URGENCY: Record<JobPhase, number> = { Recovering: 0, Running: 1, Pending: 2, Failed: 3, Succeeded: 4 };
const PHASES = ['Running', 'Recovering', 'Pending', 'Failed', 'Succeeded'] satisfies JobPhase[];
const PHASE_OPTIONS = { all: 'All', ...Object.fromEntries(PHASES.map((phase) => [phase, phase])) };

const COLUMNS: Column<Job>[] = [
  ['Job', ({ metadata }) => <Link kind="Job" {...metadata} />],
  ['Phase', ({ status }) => <State is={status.phase} />],
  [
    'Ranks ready',
    ({ spec, status }) => `${status.pods.filter(({ ready }) => ready).length} of ${spec.replicas}`,
    'number',
  ],
  ['Chips', ({ spec }) => number(spec.replicas * spec.template.chips), 'number'],
  ['Incidents', ({ status }) => status.incidents, 'number'],
  ['Latest', ({ status }) => status.reason, 'wide'],
  ['Created', ({ metadata }) => <Ago time={metadata.createdAt} />],
];

export function JobsView(): VNode {
  const jobs = useWatch('Job');
  const sets = useWatch('InstanceSet');
  const [search, setSearch] = useQuery('q');
  const [phase, setPhase] = useQuery('phase', 'all');
  const rows = jobs
    ?.filter(({ status }) => phase === 'all' || phase === status.phase)
    .filter(({ metadata }) => matches(search, qualified(metadata)))
    .sort((a, b) => URGENCY[a.status.phase] - URGENCY[b.status.phase] || newerFirst(a, b));
  const empty = jobs?.length ? (
    <Empty title="No job matches" />
  ) : (
    <Empty title="No jobs yet" command="muster run --replicas 2 --chips 8 --upload . -- torchrun train.py">
      A job is a gang of pods that start together, and that Muster moves when a chip fails.
    </Empty>
  );
  return (
    <Page
      title="Jobs"
      tools={
        <>
          <Search label="Name or namespace" value={search} onChange={setSearch} />
          <Choice label="Phase" value={phase} options={PHASE_OPTIONS} onChange={setPhase} />
        </>
      }
    >
      <div class="card">
        <Table rows={rows} columns={COLUMNS} empty={empty} />
      </div>
      {Boolean(sets?.length) && (
        <TableCard
          title="Instance sets"
          aside="each instance is one of the jobs above"
          rows={sets?.filter(({ metadata }) => matches(search, qualified(metadata)))}
          empty={<Empty title="No instance set matches" />}
          columns={[
            ['Set', ({ metadata }) => qualified(metadata)],
            ['Ready', ({ spec, status }) => `${status.ready} of ${spec.instances}`, 'number'],
            ['Up to date', ({ status }) => status.updated, 'number'],
            ['Held back by', ({ status }) => status.reason, 'wide'],
          ]}
        />
      )}
    </Page>
  );
}
