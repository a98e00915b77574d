import { messageOf } from '@muster/model';
import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { call, user } from './data/api.ts';
import { followFleet, staleSince, status } from './data/fleet.ts';
import { type Place, place, replacePlace } from './data/location.ts';
import { useShared } from './data/shared.ts';
import { ActionDialog } from './parts/action.tsx';
import { Banners, PauseButton } from './parts/banners.tsx';
import { Empty, Page } from './parts/layout.tsx';
import { switchTheme, theme } from './theme.ts';
import { EventsView } from './views/events.tsx';
import { FleetView } from './views/fleet.tsx';
import { HostView } from './views/host.tsx';
import { JobView } from './views/job.tsx';
import { JobsView } from './views/jobs.tsx';
import { OffendersView } from './views/offenders.tsx';
import { PoolsView } from './views/pools.tsx';
import { SignIn } from './views/sign-in.tsx';
import { SlicesView } from './views/slices.tsx';
import { UsageView } from './views/usage.tsx';

const SECTIONS = [
  { path: '', label: 'Fleet', View: FleetView },
  { path: 'jobs', label: 'Jobs', View: JobsView },
  { path: 'pools', label: 'Pools', View: PoolsView },
  { path: 'slices', label: 'Slices', View: SlicesView },
  { path: 'offenders', label: 'Offenders', View: OffendersView },
  { path: 'events', label: 'Events', View: EventsView },
  { path: 'usage', label: 'Usage', View: UsageView },
];

export function App(): VNode | null {
  const who = useShared(user);
  const [error, setError] = useState('');

  async function signIn(body: { token: string } | { code: string } | undefined): Promise<void> {
    setError('');
    if (body) await call('POST /api/v1/session', { body }).catch((thrown: unknown) => setError(messageOf(thrown)));
    // A spent link still leaves the session that it began.
    user.set(await call('GET /api/v1/whoami').catch(() => null));
    if (user.value) setError('');
  }

  useEffect(() => {
    function followLink(): void {
      const [section, code] = place.value.path;
      if (section !== 'sign-in' || code === undefined) return;
      replacePlace([]);
      void signIn({ code });
    }
    if (place.value.path[0] === 'sign-in' && place.value.path[1]) followLink();
    else void signIn(undefined);
    return place.subscribe(followLink);
  }, []);

  if (who === undefined) return null;
  if (who === null) return <SignIn error={error} onToken={(token) => void signIn({ token })} />;
  return <Shell key={who.name} name={who.name} role={who.role} />;
}

function Shell({ name, role }: { name: string; role: string }): VNode {
  useEffect(followFleet, []);
  const here = useShared(place);
  const [section = ''] = here.path;
  const isStale = useShared(staleSince) !== null;
  const needingPerson = useShared(status)?.needingPerson ?? 0;
  const otherTheme = useShared(theme) === 'dark' ? 'Light' : 'Dark';
  const signOut = (): void =>
    void call('DELETE /api/v1/session').then(
      () => user.set(null),
      (error: unknown) => alert(`Still signed in: ${messageOf(error)}.`),
    );
  return (
    <>
      <header class="top">
        <a class="brand" href="#/">
          <img src="/assets/icon.svg" alt="" />
          Muster
        </a>
        <nav aria-label="Views">
          {SECTIONS.map(({ path, label }) => (
            <a href={`#/${path}`} aria-current={path === (section === 'hosts' ? '' : section) ? 'page' : undefined}>
              {label}
              {path === '' && needingPerson > 0 && (
                <span class="count" title="Problems that need a person">
                  {needingPerson}
                </span>
              )}
            </a>
          ))}
        </nav>
        <span class={isStale ? 'live stale' : 'live'}>{isStale ? 'Reconnecting' : 'Live'}</span>
        <PauseButton />
        <button class="quiet" onClick={switchTheme}>
          {otherTheme} theme
        </button>
        <span class="muted">{name.startsWith(role) ? name : `${name} · ${role}`}</span>
        <button class="quiet" onClick={signOut}>
          Sign out
        </button>
      </header>
      <Banners />
      <main key={here.path.join('/')}>{viewOf(here)}</main>
      <ActionDialog />
    </>
  );
}

function viewOf({ path }: Place): VNode {
  const [section = '', first, second] = path;
  if (section === 'hosts' && first) return <HostView name={first} />;
  if (section === 'jobs' && first && second) {
    // A browser is not told why a WebSocket was refused.
    const { namespaces = [] } = user.value ?? {};
    if (namespaces.length === 0 || namespaces.includes(first)) return <JobView namespace={first} name={second} />;
    return (
      <Page title={second}>
        <Empty title={`Your token does not reach namespace ${first}`} />
      </Page>
    );
  }
  const View = SECTIONS.find((each) => each.path === section)?.View;
  if (View) return <View />;
  return (
    <Page title="No such page">
      <Empty title="There is nothing at this address" link={['#/', 'See the fleet']} />
    </Page>
  );
}
