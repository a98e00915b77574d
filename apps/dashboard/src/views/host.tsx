import { formatBytes, type Host, type HostReadings, type Pod } from '@muster/model';
import type { VNode } from 'preact';
import { usePoll } from '../data/poll.ts';
import { useWatch } from '../data/watch.ts';
import { number, percent, ranges } from '../format.ts';
import { CordonButton, ReleaseButton, UncordonButton } from '../parts/host-actions.tsx';
import { Empty, Loading, Page } from '../parts/layout.tsx';
import { Ago, KindLink, Simulated, State, Time } from '../parts/marks.tsx';
import { Readings } from '../parts/readings.tsx';
import { type Column, TableCard } from '../parts/table.tsx';

type Status = Host['status'];
type Chip = Status['chips'][number];

const READINGS_EVERY_MS = 5000;
const PODS_EVERY_MS = 2000;

export function HostView({ name }: { name: string }): VNode {
  const found = useWatch('Host', { name });
  const readings = usePoll('GET /api/v1/hosts/:name/readings', { params: { name } }, READINGS_EVERY_MS);
  const pods = usePoll('GET /api/v1/pods', { query: { host: name } }, PODS_EVERY_MS);
  const status = found?.[0]?.status;
  if (!status) {
    const missing = <Empty title="There is no such host" link={['#/', 'See the fleet']} />;
    return <Page title={name}>{found ? missing : <Loading />}</Page>;
  }
  const { state, cordon, quarantine, probation, chips } = status;
  const simulated = chips.some((chip) => chip.simulated);
  const faults = chips
    .flatMap(({ id, faults }) => faults.map((fault) => ({ ...fault, chip: id })))
    .sort((a, b) => b.raisedAt.localeCompare(a.raisedAt));
  return (
    <Page
      title={name}
      aside={
        <>
          {[state, cordon?.state, quarantine && 'Quarantined', probation && 'Probation'].map(
            (word) => word && <State is={word} />,
          )}
          {simulated && <Simulated />}
        </>
      }
      tools={
        <>
          <a href={`#/events?kind=Host&name=${name}`}>Events</a>
          {quarantine && <ReleaseButton host={name} />}
          {(cordon || chips.some((chip) => chip.cordon)) && <UncordonButton host={name} />}
          {!cordon && <CordonButton host={name} drain={false} />}
          {(!cordon || cordon.state === 'Cordoned') && <CordonButton host={name} drain />}
        </>
      }
    >
      <Notes {...status} />
      <Facts {...status} />
      <TableCard
        title="Chips"
        rows={chips}
        columns={chipColumns(name, readings.data)}
        empty={
          <Empty title="No chips" command="muster-agent doctor">
            It takes only work that needs none. If it should have some, ask on the host:
          </Empty>
        }
      />
      {chips.length > 0 && <Readings data={readings.data} error={readings.error} simulated={simulated} />}
      <TableCard
        title="Fault history"
        rows={faults}
        first={10}
        empty={<Empty title="No fault on record" />}
        columns={[
          ['Raised', ({ raisedAt }) => <Time time={raisedAt} />],
          ['Chip', ({ chip }) => chip, 'number'],
          ['Code', ({ code }) => <code>{code}</code>],
          ['Level', ({ level }) => level],
          ['Meaning', ({ meaning }) => meaning, 'wide'],
          ['Cleared', ({ clearedAt }) => (clearedAt ? <Time time={clearedAt} /> : <strong>still raised</strong>)],
        ]}
      />
      <TableCard
        title="Pods"
        rows={pods.data?.items}
        error={pods.error}
        first={20}
        columns={POD_COLUMNS}
        empty={<Empty title="Nothing runs here" />}
      />
    </Page>
  );
}

function Notes({ reason, probeError, conditions, cordon, quarantine, probation, task }: Status): VNode {
  const lastChoice = `it is a last choice for new work (${probation?.reason})`;
  const notes: { title: string; text: string; tone?: string; since?: string }[] = [
    ...(reason ? [{ title: 'State', text: reason, tone: 'warn' }] : []),
    ...(quarantine ? [{ title: 'Quarantined', text: quarantine.reason, tone: 'bad', since: quarantine.since }] : []),
    ...(probeError ? [{ title: 'No chip reading', text: probeError, tone: 'warn' }] : []),
    ...conditions.map(({ name, severity, message }) => ({
      title: `Check ${name}`,
      text: message,
      tone: severity === 'Note' ? '' : 'bad',
    })),
    ...(cordon ? [{ title: cordon.state, text: cordon.reason || 'no reason was given', since: cordon.since }] : []),
    ...(probation ? [{ title: 'On probation', text: lastChoice, since: probation.since }] : []),
    ...(task ? [{ title: `Running a ${task.kind}`, text: `on chips ${ranges(task.chips)}`, since: task.since }] : []),
  ];
  return (
    <>
      {notes.map(({ title, text, tone = '', since }) => (
        <div class={`note ${tone}`}>
          <p>
            <strong>{title}:</strong> {text}
          </p>
          {since && <Ago time={since} />}
        </div>
      ))}
    </>
  );
}

function Facts({ address, agentVersion, agentTooOld, milliCpu, memoryMiB, labels }: Status): VNode {
  const facts = {
    Address: address,
    Agent: agentTooOld ? `${agentVersion}, too old for some work` : agentVersion,
    'Cores held': `${number(milliCpu.allocated / 1000)} of ${number(milliCpu.total / 1000)}`,
    'Memory held': `${formatBytes(memoryMiB.allocated * 2 ** 20)} of ${formatBytes(memoryMiB.total * 2 ** 20)}`,
    Labels: Object.entries(labels).map((pair) => (
      <a class="tag" href={`#/?q=${encodeURIComponent(pair.join('='))}`}>
        {pair.join('=')}
      </a>
    )),
  };
  return (
    <dl class="facts">
      {Object.entries(facts).map(([label, value]) => (
        <div>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

function chipColumns(host: string, readings: HostReadings | undefined): Column<Chip>[] {
  const latest = (at: number, unit: string) => (chip: Chip) => {
    const value = readings?.chips.find(({ id }) => id === chip.id)?.points.at(-1)?.[at];
    return typeof value === 'number' ? `${Math.round(value)}${unit}` : '–';
  };
  const notesOf = ({ reason, networkHealthy, cordon, latch }: Chip): string =>
    [...new Set([reason, latch?.reason, !networkHealthy && 'its link is down', cordon?.state.toLowerCase()])]
      .filter(Boolean)
      .join('; ');
  return [
    ['Chip', ({ id }) => id, 'number'],
    ['Model', ({ model }) => model],
    ['Health', ({ health }) => <State is={health} />],
    ['Load', latest(3, '%'), 'number'],
    ['Temp.', latest(1, ' °C'), 'number'],
    ['Power', latest(2, ' W'), 'number'],
    [
      'Held by',
      ({ allocated, pods }) =>
        allocated === 0 ? (
          <span class="muted">nobody</span>
        ) : (
          `${pods.slice(0, 2).join(', ')}${pods.length > 2 ? ', …' : ''}${allocated < 1 ? ` (${percent(allocated)})` : ''}`
        ),
    ],
    ['Notes', notesOf, 'wide'],
    ['', ({ id, latch }) => latch && <ReleaseButton host={host} chip={id} />],
  ];
}

const POD_COLUMNS: Column<Pod>[] = [
  ['Pod', ({ metadata }) => metadata.name],
  ['Owner', ({ metadata, spec: { owner } }) => <KindLink {...owner} namespace={metadata.namespace} />],
  ['Phase', ({ status }) => <State is={status.phase} />],
  ['Chips', ({ status }) => ranges(status.chips) || '–'],
  ['Why', ({ status }) => status.reason, 'wide'],
  ['Created', ({ metadata }) => <Ago time={metadata.createdAt} />],
];
