import { type Fault, groupBy, type HostBrief, type Incident } from '@muster/model';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { hosts as allHosts } from '../data/fleet.ts';
import { HARDWARE, newestFirst } from '../data/incident.ts';
import { useShared } from '../data/shared.ts';
import { useWatch } from '../data/watch.ts';
import { CordonButton, ReleaseButton } from '../parts/host-actions.tsx';
import { Empty, Page } from '../parts/layout.tsx';
import { Ago, Link, Simulated, State } from '../parts/marks.tsx';
import { type Column, Table } from '../parts/table.tsx';

interface Hit {
  fault: Fault;
  at: string;
}

type Offender = HostBrief & { hits: Hit[] };

const COLUMNS: Column<Offender>[] = [
  [
    'Host',
    ({ name, simulated }) => (
      <>
        <Link kind="Host" name={name} /> {simulated && <Simulated />}
      </>
    ),
  ],
  ['State', ({ quarantined, cordon, state }) => <State is={quarantined ? 'Quarantined' : (cordon ?? state)} />],
  ['Strikes', ({ strikes }) => strikes, 'number'],
  ['Incidents caused', ({ hits }) => hits.length, 'number'],
  [
    'Latest incident',
    ({ hits: [latest] }) =>
      latest && (
        <>
          {latest.fault.message} <Ago time={latest.at} />
        </>
      ),
    'wide',
  ],
  [
    '',
    ({ name, quarantined, cordon }) =>
      quarantined ? <ReleaseButton host={name} /> : cordon === null && <CordonButton host={name} drain />,
  ],
];

export function OffendersView(): VNode {
  const hosts = useShared(allHosts);
  const incidents = useWatch('Incident');
  const hitsByHost = useMemo(() => hitsOf(incidents ?? []), [incidents]);
  const rows = hosts
    ?.filter(({ name, strikes, quarantined }) => strikes > 0 || quarantined || hitsByHost.has(name))
    .map((host) => ({ ...host, hits: hitsByHost.get(host.name) ?? [] }))
    .sort(
      (a, b) => Number(b.quarantined) - Number(a.quarantined) || b.strikes - a.strikes || b.hits.length - a.hits.length,
    );
  return (
    <Page
      title="Repeat offenders"
      aside={<span class="muted">The worst first. A strike is a failure that counts towards quarantine.</span>}
    >
      <div class="card">
        <Table
          rows={rows}
          columns={COLUMNS}
          empty={
            <Empty title="No host has a failure against it">
              Hosts show here once they fail, and those that keep failing are quarantined.
            </Empty>
          }
        />
      </div>
    </Page>
  );
}

/** Newest first, and one for each incident however many ranks the host had. */
function hitsOf(incidents: Incident[]): Map<string, Hit[]> {
  const hits = incidents.toSorted(newestFirst).flatMap(({ metadata, status }) => {
    const faults = status.faults.filter(({ reason }) => HARDWARE.includes(reason));
    return [...new Map(faults.map((fault) => [fault.host, { fault, at: metadata.createdAt }])).values()];
  });
  return groupBy(hits, ({ fault }) => fault.host);
}
