import type { VNode } from 'preact';
import { call } from '../data/api.ts';
import { ActionButton } from './action.tsx';
import { KindLink } from './marks.tsx';
import { Table } from './table.tsx';

export function CordonButton({ host, drain }: { host: string; drain: boolean }): VNode {
  const label = drain ? 'Drain' : 'Cordon';
  const body = { hosts: [host], drain };
  async function preview(): Promise<VNode> {
    const { affected } = await call('POST /api/v1/cordon', { query: { dryRun: true }, body });
    return (
      <Table
        rows={affected}
        first={8}
        columns={[
          ['Affected', (each) => <KindLink {...each} />],
          ['Pods here', ({ pods }) => pods, 'number'],
          ['Effect', ({ effect }) => effect, 'wide'],
        ]}
        empty={<p class="note">Nothing runs here, so nobody is affected.</p>}
      />
    );
  }
  return (
    <ActionButton
      label={label}
      question={`${label} ${host}?`}
      explanation={`It takes no new work until it is uncordoned, and what runs on it ${drain ? 'moves to other hosts' : 'stays'}.`}
      asksReason
      preview={preview}
      run={(reason) => call('POST /api/v1/cordon', { body: { ...body, reason } })}
    />
  );
}

export function UncordonButton({ host }: { host: string }): VNode {
  return (
    <ActionButton
      label="Uncordon"
      question={`Uncordon ${host}?`}
      explanation="The host and all its healthy chips take new work again."
      run={() => call('POST /api/v1/uncordon', { body: { hosts: [host] } })}
    />
  );
}

export function ReleaseButton({ host, chip }: { host: string; chip?: number }): VNode {
  return (
    <ActionButton
      label="Release"
      question={chip === undefined ? `Release ${host} from quarantine?` : `Release chip ${chip} of ${host}?`}
      explanation="Do this once it has been seen to: Muster forgets what it held against it. A fault that the probe still reports stays."
      run={() => call('POST /api/v1/hosts/:name/release', { params: { name: host }, query: { chip } })}
    />
  );
}
