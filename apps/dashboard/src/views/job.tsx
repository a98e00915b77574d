import type { Job, NamedPod, Why } from '@muster/model';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { call } from '../data/api.ts';
import { newestFirst } from '../data/incident.ts';
import { usePoll } from '../data/poll.ts';
import { useWatch } from '../data/watch.ts';
import { counted, number, qualified, ranges, sentence } from '../format.ts';
import { ActionButton } from '../parts/action.tsx';
import { IncidentStory } from '../parts/incident.tsx';
import { Card, Empty, Loading, Page, Stats } from '../parts/layout.tsx';
import { Logs } from '../parts/logs.tsx';
import { Link, OutOf, Simulated, State } from '../parts/marks.tsx';
import { type Column, Table, TableCard } from '../parts/table.tsx';

const WHY_EVERY_MS = 3000;
const INCIDENTS_AT_FIRST = 2;

const PLACE_COLUMNS: Column<NamedPod>[] = [
  ['Host', ({ host }) => <Link kind="Host" name={host} />],
  [
    'Chips',
    ({ chips, simulated }) => (
      <>
        {ranges(chips) || '–'} {simulated && <Simulated />}
      </>
    ),
  ],
  ['Pod', ({ name }) => name, 'wide'],
];

export function JobView(params: { namespace: string; name: string }): VNode {
  const found = useWatch('Job', params);
  const job = found?.[0];
  const isWaiting = job?.status.phase === 'Pending' || job?.status.phase === 'Recovering';
  const queue = usePoll('GET /api/v1/namespaces/:namespace/jobs/:name/why', isWaiting ? { params } : null, WHY_EVERY_MS)
    .data?.queue;
  const title = qualified(params);
  const events = <a href={`#/events?kind=Job&namespace=${params.namespace}&name=${params.name}`}>Events</a>;
  if (!job) {
    const missing = <Empty title="There is no such job">It may have been cancelled; its events outlive it.</Empty>;
    return (
      <Page title={title} tools={events}>
        {found ? missing : <Loading />}
      </Page>
    );
  }

  const { spec, status } = job;
  const hasEnded = status.phase === 'Succeeded' || status.phase === 'Failed';
  const verb = hasEnded ? 'Delete' : 'Cancel';
  const readyRanks = status.pods.filter(({ ready }) => ready).length;
  const warmSpares = status.spares.filter(({ phase }) => phase === 'Waiting').length;
  return (
    <Page
      title={title}
      aside={
        <>
          <State is={status.phase} />
          <span class="muted">{status.reason}</span>
        </>
      }
      tools={
        <>
          {events}
          <ActionButton
            label={`${verb} job`}
            question={`${verb} job ${title}?`}
            explanation={`${hasEnded ? 'It is' : 'Its pods are stopped, and it is'} deleted with its incidents and logs. This cannot be undone.`}
            namespace={params.namespace}
            isDestructive
            run={() =>
              call('DELETE /api/v1/namespaces/:namespace/jobs/:name', { params }).then(() => (location.hash = '#/jobs'))
            }
          />
        </>
      }
    >
      <Stats
        items={[
          [
            'Ranks ready',
            <OutOf part={readyRanks} whole={spec.replicas} />,
            `${counted(spec.template.chips, 'chip')} each, priority ${spec.priority}`,
          ],
          ['Warm spares', <OutOf part={warmSpares} whole={spec.spares} />, spec.spares === 0 && 'none asked for'],
          ['Attempt', status.attempt || '–', counted(status.incidents, 'incident')],
          [
            'Retries left',
            <OutOf part={status.retriesLeft} whole={spec.recovery.retries} />,
            'hardware faults spend none',
          ],
        ]}
      />
      {queue && <WhyItWaits {...queue} />}
      {status.incidents > 0 && <Incidents job={job} />}
      <div class="pair">
        <div class="stack">
          <TableCard
            title="Ranks"
            rows={status.pods}
            first={16}
            columns={[
              ['Rank', ({ rank }) => rank, 'number'],
              ['Phase', ({ phase }) => <State is={phase} />],
              ...PLACE_COLUMNS,
            ]}
            empty={<Empty title="No rank is placed">A gang is placed whole, or not at all.</Empty>}
          />
          {spec.spares > 0 && (
            <TableCard
              title="Spares"
              aside={status.spares.length > 0 ? status.sparesReason : undefined}
              rows={status.spares}
              first={8}
              columns={[
                ['Phase', ({ phase }) => <State is={phase === 'Waiting' ? 'Warm' : phase} />],
                ...PLACE_COLUMNS,
              ]}
              empty={<Empty title="No spare now">{status.sparesReason && sentence(status.sparesReason)}</Empty>}
            />
          )}
        </div>
        <Logs namespace={params.namespace} pods={status.pods} />
      </div>
    </Page>
  );
}

function WhyItWaits({ position, length, hosts, remedies, reservedHosts }: NonNullable<Why['queue']>): VNode {
  const reserved = reservedHosts.length > 0 ? `, with ${counted(reservedHosts.length, 'host')} reserved` : '';
  return (
    <Card title="Why it waits" aside={`place ${position} of ${length} in the queue${reserved}`}>
      <Table
        rows={hosts}
        columns={[
          ['Hosts', (each) => number(each.hosts), 'number'],
          ['Finding', ({ outcome }) => outcome, 'wide'],
        ]}
        empty={<Empty title="The fleet has no hosts" />}
      />
      {remedies.length > 0 && (
        <div class="remedies">
          <strong>Any one of these would let it start</strong>
          <ul>
            {remedies.map((remedy) => (
              <li>{remedy}</li>
            ))}
          </ul>
        </div>
      )}
    </Card>
  );
}

function Incidents({ job: { metadata } }: { job: Job }): VNode {
  const [shown, setShown] = useState(INCIDENTS_AT_FIRST);
  const incidents = useWatch('Incident', { namespace: metadata.namespace })
    ?.filter(({ spec }) => spec.jobUid === metadata.uid)
    .sort(newestFirst);
  return (
    <Card title="Incidents">
      {incidents
        ?.slice(0, shown)
        .map((incident) => <IncidentStory key={incident.metadata.uid} incident={incident} />) ?? <Loading />}
      {incidents && incidents.length > shown && (
        <button class="quiet more" onClick={() => setShown(Infinity)}>
          Show {incidents.length - shown} earlier
        </button>
      )}
    </Card>
  );
}
