import type { FleetStatus } from '@muster/model';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { status as sharedStatus } from '../data/fleet.ts';
import { causeOf } from '../data/incident.ts';
import { useShared } from '../data/shared.ts';
import { counted, number, percent } from '../format.ts';
import { MapCard } from '../map/map-card.tsx';
import { BlameTag, Outcome } from '../parts/incident.tsx';
import { Card, Empty, Loading, Page, Stats } from '../parts/layout.tsx';
import { Ago, Badge, Link, Meter, OutOf } from '../parts/marks.tsx';

const LISTED_AT_FIRST = 4;

export function FleetView(): VNode {
  const status = useShared(sharedStatus);
  const isNew =
    status &&
    [status.problemCount, ...Object.values(status.hosts), ...Object.values(status.jobs)].every(
      (amount) => amount === 0,
    );
  return (
    <Page title="Fleet" aside={status && !isNew && <Verdict {...status} />}>
      {!isNew && (status ? <Summary {...status} /> : <Loading />)}
      <MapCard />
    </Page>
  );
}

function Verdict({ needingPerson, problemCount, chips }: FleetStatus): VNode {
  return (
    <>
      {needingPerson > 0 ? (
        <Badge tone="bad">
          {counted(needingPerson, 'problem')} {needingPerson === 1 ? 'needs' : 'need'} a person
        </Badge>
      ) : (
        <Badge tone={problemCount > 0 ? 'warn' : 'good'}>
          {problemCount > 0 ? `${counted(problemCount, 'problem')}, none for a person` : 'Nothing needs a person'}
        </Badge>
      )}
      {chips.simulated > 0 && <span class="tag">{counted(chips.simulated, 'simulated chip')}</span>}
    </>
  );
}

function Summary({ problems, problemCount, incidents, hosts, chips, jobs }: FleetStatus): VNode {
  const others = (counts: Record<string, number>, otherwise: string): string =>
    Object.entries(counts)
      .flatMap(([word, amount]) => (amount > 0 ? `${number(amount)} ${word}` : []))
      .join(', ') || otherwise;

  const { Healthy, SubHealthy, Degraded, Unhealthy } = chips.health;
  const usedShare = chips.allocated / Math.max(chips.total, 1);
  return (
    <>
      <div class="pair">
        <Card title="Problems" aside={problemCount > 0 ? number(problemCount) : undefined}>
          <Feed
            unlisted={problemCount - problems.length}
            empty={
              <Empty title="No problems">Failed chips, silent hosts and stuck work show here as they happen.</Empty>
            }
            items={problems.map((problem) => (
              <li>
                <p>
                  <Link {...problem} /> {problem.message}
                </p>
                <Badge tone={problem.needsPerson ? 'bad' : 'plain'}>
                  {problem.needsPerson ? 'Needs a person' : 'Watching'}
                </Badge>
              </li>
            ))}
          />
        </Card>
        <Card title="What Muster did" aside="latest incidents of the last day">
          <Feed
            empty={<Empty title="No incidents">When a fault hits a job, its recovery shows here.</Empty>}
            items={incidents.map((incident) => (
              <li>
                <p>
                  <Link kind="Job" namespace={incident.metadata.namespace} name={incident.spec.job} />:{' '}
                  {causeOf(incident)?.message} <BlameTag incident={incident} />{' '}
                  <Ago time={incident.metadata.createdAt} />
                </p>
                <Outcome incident={incident} />
              </li>
            ))}
          />
        </Card>
      </div>
      <Stats
        items={[
          [
            'Hosts ready',
            <OutOf part={hosts.Ready} whole={hosts.Ready + hosts.Suspect + hosts.Lost} />,
            others({ suspect: hosts.Suspect, lost: hosts.Lost }, 'none silent'),
          ],
          [
            'Chips healthy',
            <OutOf part={Healthy} whole={chips.total} />,
            others({ unhealthy: Unhealthy, degraded: Degraded, 'sub-healthy': SubHealthy }, 'none faulty'),
          ],
          [
            'Chips in use',
            <>
              {percent(usedShare)} <Meter share={usedShare} />
            </>,
            `${number(chips.allocated)} held, ${number(chips.free)} free`,
          ],
          [
            'Jobs running',
            <a href="#/jobs">{number(jobs.Running)}</a>,
            others({ recovering: jobs.Recovering, pending: jobs.Pending, failed: jobs.Failed }, 'none waiting'),
          ],
        ]}
      />
    </>
  );
}

function Feed({ items, empty, unlisted = 0 }: { items: VNode[]; empty: VNode; unlisted?: number }): VNode {
  const [isWhole, setWhole] = useState(false);
  if (items.length === 0) return empty;
  return (
    <>
      <ul class="feed">
        {isWhole ? items : items.slice(0, LISTED_AT_FIRST)}
        {isWhole && unlisted > 0 && (
          <li>
            <a href="#/?show=trouble">The map has the hosts of {number(unlisted)} more</a>
          </li>
        )}
      </ul>
      {items.length > LISTED_AT_FIRST && (
        <button class="quiet more" onClick={() => setWhole(!isWhole)}>
          {isWhole ? 'Show fewer' : `Show ${items.length - LISTED_AT_FIRST} more`}
        </button>
      )}
    </>
  );
}
