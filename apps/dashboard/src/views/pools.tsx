import type { VNode } from 'preact';
import { useQuery } from '../data/location.ts';
import { useWatch } from '../data/watch.ts';
import { byName, matches, newerFirst, number, qualified } from '../format.ts';
import { Empty, Page, Search } from '../parts/layout.tsx';
import { Ago, Link, Meter, State, Time } from '../parts/marks.tsx';
import { TableCard } from '../parts/table.tsx';

export function PoolsView(): VNode {
  const [search, setSearch] = useQuery('q');
  const pools = useWatch('Pool')?.filter(({ metadata }) => matches(search, qualified(metadata)));
  const claims = useWatch('Claim')?.filter(({ metadata, spec }) =>
    matches(search, `${qualified(metadata)} ${spec.pool}`),
  );
  return (
    <Page title="Pools and claims" tools={<Search label="Pool or claim" value={search} onChange={setSearch} />}>
      <TableCard
        title="Pools"
        rows={pools?.sort((a, b) => byName(qualified(a.metadata), qualified(b.metadata)))}
        search={search}
        empty={
          <Empty title="No pools yet" command="muster apply -f examples/pool/pool.yaml">
            A pool starts pods ahead of demand, so that a claim gets them at once.
          </Empty>
        }
        columns={[
          ['Pool', ({ metadata }) => <Link kind="Pool" {...metadata} />],
          [
            'Claimed',
            ({ status }) => (
              <Meter
                share={status.allocated / Math.max(status.total, 1)}
                label={`${number(status.allocated)} of ${number(status.total)}`}
              />
            ),
          ],
          ['Available', ({ status }) => number(status.available), 'number'],
          ['Buffer', ({ spec: { capacity } }) => `${capacity.bufferMin}–${capacity.bufferMax}`, 'number'],
          ['At most', ({ spec }) => number(spec.capacity.poolMax), 'number'],
          ['Chips a pod', ({ spec }) => spec.template.chips, 'number'],
          ['Held back by', ({ status }) => status.reason, 'wide'],
        ]}
      />
      <TableCard
        title="Claims"
        rows={claims?.sort(
          (a, b) => Number(a.status.phase === 'Ready') - Number(b.status.phase === 'Ready') || newerFirst(a, b),
        )}
        search={search}
        empty={
          <Empty title="No claims" command="muster apply -f examples/pool/claim.yaml">
            A claim takes some of a pool's pods.
          </Empty>
        }
        columns={[
          ['Claim', ({ metadata }) => qualified(metadata)],
          ['Phase', ({ status }) => <State is={status.phase} />],
          ['Pool', ({ metadata, spec }) => <Link kind="Pool" namespace={metadata.namespace} name={spec.pool} />],
          ['Pods ready', ({ spec, status }) => `${status.ready} of ${spec.replicas}`, 'number'],
          ['Why it waits', ({ status }) => status.reason, 'wide'],
          ['Expires', ({ spec }) => (spec.expireTime ? <Time time={spec.expireTime} /> : 'never')],
          ['Created', ({ metadata }) => <Ago time={metadata.createdAt} />],
        ]}
      />
    </Page>
  );
}
