import {
  identityOf,
  lookAgain,
  newId,
  newPod,
  type Plan,
  type PoolPod,
  type PoolRecord,
  put,
  stopped,
  type World,
} from '@muster/fleet';
import { stopPods } from './lifecycle.ts';

interface Progress {
  done: boolean;
  plan: Plan;
}

/** Makes a returned pod fit for another claim, or ends it. Until `done`, it stays claimed and this is asked again. */
export function recycle(world: World, pool: PoolRecord, pod: PoolPod): Progress {
  const { now } = world;
  const idle = { ...pod, grant: null, restartBy: null };
  const keep = { done: true, plan: [put('pods', idle)] };
  const end = (reason: string): Progress => ({
    done: true,
    plan: stopPods(world, pool, [idle], reason),
  });

  if (pool.spec.recycle === 'Delete' || pod.exit || pod.evicted !== undefined) return end('it was given back');
  // One that has read an assignment is of no use as it is, whatever the pool's template says now.
  if (pool.spec.recycle === 'Noop') return pod.deferred ? end('it was given back') : keep;
  if (pod.revision !== pool.revision) return end('it was given back, and its template has changed');
  if (pod.restartBy === null) return { done: false, plan: restart(world, pool, pod) };
  if (pod.state !== 'pending') return keep;
  return now >= pod.restartBy
    ? end('it did not restart in time')
    : { done: false, plan: [lookAgain(pool.id, pod.restartBy)] };
}

/** The name, ports and chips pass to a new process, which starts when the old one has ended. */
function restart({ now, random }: World, pool: PoolRecord, pod: PoolPod): Plan {
  const { retryIntervalSeconds, maxRetries } = pool.spec.restart;
  const graceMs = retryIntervalSeconds * 1000;
  const { kind, runtime, host, address, namedPorts, placement, deferred, revision, grant } = pod;
  const kept = { kind, runtime, host, address, namedPorts, placement, deferred, revision, grant };
  const next = newPod<PoolPod>(
    { ...identityOf(pod), id: newId(random) },
    { ...kept, createdAt: now, after: [pod.id], restartBy: now + graceMs * maxRetries },
  );
  const outgoing = { ...pod, name: `${pod.name}-old-${pod.id.slice(0, 4)}`, grant: null };
  return [
    put('pods', stopped(outgoing, { reason: 'it is being restarted for its next claim', graceMs, now })),
    put('pods', next),
  ];
}
