// Bugs planted in the product's own source as it is bundled. Nothing on disk changes.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

export const PLANTED_BUGS = [
  {
    name: "the rescheduler replaces a lost host's pods while its witnesses still vouch for it",
    file: 'rescheduler/src/stops.ts',
    find: 'const at = fencedAt(host);',
    replace: 'const at = now;',
  },
  {
    name: 'a witness releases a term before the lease that it gave has run out',
    file: 'supervisor/src/vouching.ts',
    find: 'Math.max(overAt - this.#clock.now(), 0)',
    replace: '0',
  },
  {
    name: 'a witness goes on vouching for a term that it has released',
    file: 'supervisor/src/vouching.ts',
    find: 'const vouchFor = orders.vouchFor.filter(({ term, connected }) => connected || held.has(term));',
    replace:
      'const vouchFor = [...(this.#orders?.vouchFor ?? []), ...orders.vouchFor.filter(({ term }) => !held.has(term))];',
  },
  {
    name: 'the agent thaws its pods before it has heard which the witnesses gave up',
    file: 'supervisor/src/lease.ts',
    find: 'if (this.#isUpToDate || (this.#options.freezer?.leftMs() ?? 0) > 0)',
    replace: 'if (true)',
  },
  {
    name: 'the agent lets its pods freeze without asking its witnesses',
    file: 'supervisor/src/lease.ts',
    find: 'if (witness) this.#askToVouch',
    replace: 'if (false) this.#askToVouch',
  },
  {
    name: 'the engine takes a rolled-back database for current, as it knows the run of a lost revision',
    file: 'engine/src/restore/lineage.ts',
    find: 'return mark.revision < (runs[index + 1]?.from ?? revision + 1)',
    replace: 'return true',
  },
  {
    name: 'the coordinator believes a revision that an agent made up',
    file: 'agents/src/marks.ts',
    find: "text !== this.#signed(text.slice(0, text.lastIndexOf(' ')))",
    replace: 'false',
  },
  {
    name: 'the engine revives tokens when it starts with a slow clock',
    file: 'engine/src/calendar.ts',
    find: 'committedAt === 0 ? 0 : committedAt + stored.believedAheadMs - now',
    replace: 'committedAt === 0 ? 0 : Math.min(committedAt + stored.believedAheadMs - now, 0)',
  },
  {
    name: 'the engine revives tokens when its clock is set back',
    file: 'engine/src/calendar.ts',
    find: 'doubtMs < 0 ? shiftTokens(fleet, doubtMs, -Infinity) : []',
    replace: '[]',
  },
  {
    name: 'the allocator lets a pod start on chips that their last holder has not left',
    file: 'allocator/src/attempt.ts',
    find: 'endingByHost.get(host)?.map(({ id }) => id) ?? []',
    replace: '[]',
  },
  {
    name: 'the rescheduler abandons a killed pod without waiting',
    file: 'rescheduler/src/stops.ts',
    find: 'const ABANDON_AFTER_MS = 5000',
    replace: 'const ABANDON_AFTER_MS = 500',
  },
  {
    name: "the engine takes a host's word on another host's pod",
    file: 'agents/src/facts/pod.ts',
    find: 'pod.host === host ? withReport(world, pod, report) : pod',
    replace: 'withReport(world, pod, report)',
  },
  {
    name: "the coordinator lets in a copy of a silent agent's folder",
    file: 'agents/src/homes.ts',
    find: 'if (isSameFolder) return null;',
    replace: 'if (home.path) return null;',
  },
  {
    name: 'the agent leaves a pod that has lost its folder out of its list',
    file: 'supervisor/src/pods.ts',
    find: 'const pods = [...this.#launched.values()];',
    replace: 'const pods = [...this.#launched.values()].filter(({ status }) => !status.folderLost);',
  },
  {
    name: 'the rescheduler calls a job running with a rank missing',
    file: 'rescheduler/src/job-machine.ts',
    find: "succeeded + gang.count('ready') < ranks",
    replace: "succeeded + gang.count('ready') === 0",
  },
  {
    name: 'the engine keeps in memory what it could not commit',
    file: 'engine/src/engine.ts',
    find: /this\.#fleet\.undoTo\(0\);(?=\s+this\.#agenda\.putBack)/,
    replace: '',
  },
  {
    name: 'the store never updates a row',
    file: 'store/src/sqlite-store.ts',
    find: 'DO UPDATE SET record = excluded.record',
    replace: 'DO NOTHING',
  },
  {
    name: 'the agent starts a pod again when its order is repeated',
    file: 'supervisor/src/pods.ts',
    find: /if \(this\.#launched\.has\(id\) \|\| (this\.#waiting\.has\(id\)\) return;\s+if \(this\.#cancelled\.has\(id\)) \|\| this\.#options\.runner\.hasRun\(id\)/,
    replace: 'if ($1',
  },
  {
    name: 'the agent takes twice the lease that it was given',
    file: 'supervisor/src/connection.ts',
    find: 'onLease(sentAt + leaseMs)',
    replace: 'onLease(sentAt + 2 * leaseMs)',
  },
  {
    name: 'the liveness clocks run on while the coordinator is stalled',
    file: 'health/src/liveness.ts',
    find: 'Math.min(now - this.#sweptAt, 2 * this.sweepEveryMs)',
    replace: '(now - this.#sweptAt)',
  },
  {
    name: 'the breaker needs 90% of the hosts to be silent',
    file: 'health/src/liveness.ts',
    find: 'const BREAKER_SHARE = 0.3',
    replace: 'const BREAKER_SHARE = 0.9',
  },
  {
    name: 'the breaker lets a shared cause condemn nine hosts',
    file: 'health/src/breaker.ts',
    find: 'const LEAST_HOSTS = 3',
    replace: 'const LEAST_HOSTS = 10',
  },
  {
    name: 'the rescheduler lets a job that breaks its chips have a fourth host',
    file: 'rescheduler/src/culprits.ts',
    find: 'const FOLLOWS_TO_HOSTS = 2',
    replace: 'const FOLLOWS_TO_HOSTS = 3',
  },
  {
    name: 'the rescheduler blames a job that breaks its chips, or seems to, at its second host',
    file: 'rescheduler/src/culprits.ts',
    find: 'const FOLLOWS_TO_HOSTS = 2',
    replace: 'const FOLLOWS_TO_HOSTS = 1',
  },
  {
    name: 'the rescheduler trusts a reading begun right after a crash',
    file: 'rescheduler/src/budget.ts',
    find: 'const FAULT_SHOWS_WITHIN_MS = 3000',
    replace: 'const FAULT_SHOWS_WITHIN_MS = 0',
  },
  {
    name: 'the rescheduler restarts a program that keeps failing without backing off',
    file: 'rescheduler/src/job-machine.ts',
    find: '!backOff || now >= backOff.until',
    replace: 'true',
  },
  {
    name: 'the rescheduler fails a job on a final exit before hardware is ruled out',
    file: 'rescheduler/src/job-machine.ts',
    find: "incident.charge === 'Spent' && finalExitOf(job, incident)",
    replace: 'finalExitOf(job, incident)',
  },
  {
    name: 'the rescheduler takes a leader that saved when asked for one that finished',
    file: 'fleet/src/records/pods.ts',
    find: ' && !pod.stop?.interrupted',
    replace: '',
  },
  {
    name: 'the rescheduler stops pods without saying why',
    file: 'rescheduler/src/owners.ts',
    find: 'stopped(pod, { reason: describeIncident(incident), graceMs, now }))',
    replace: "stopped(pod, { reason: '', graceMs, now }))",
  },
  {
    name: 'the Kubernetes runtime kills a pod by forcing its deletion',
    realm: 'kubernetes',
    file: 'kubernetes/src/pod-tracker.ts',
    find: 'const KILL_GRACE_SECONDS = 1',
    replace: 'const KILL_GRACE_SECONDS = 0',
  },
  {
    name: 'the Kubernetes runtime takes a forced deletion for proof that a pod ended',
    realm: 'kubernetes',
    file: 'kubernetes/src/pod-status.ts',
    find: '(isTerminating(object) && !object.spec?.nodeName)',
    replace: 'gone',
  },
  {
    name: 'the Kubernetes runtime sends a create again without asking the host',
    realm: 'kubernetes',
    file: 'kubernetes/src/create-ledger.ts',
    find: 'await agents.traceKubernetesPod(pod)',
    replace: 'undefined',
  },
  {
    name: 'the Kubernetes runtime places a pod again on the word of a watch that lags',
    realm: 'kubernetes',
    file: 'kubernetes/src/obstacles.ts',
    find: 'isBound ? rest : unplaced(rest, obstacle)',
    replace: 'unplaced(rest, obstacle)',
  },
  {
    name: 'an agent calls a pod ended that Kubernetes has yet to start',
    realm: 'kubernetes',
    file: 'supervisor/src/node-pods.ts',
    find: 'folder !== undefined && this.#mayStart(folder)',
    replace: 'false',
  },
  {
    name: 'a restored coordinator ignores the Kubernetes pods that an agent lists',
    realm: 'kubernetes',
    file: 'agents/src/process-runtime.ts',
    find: 'if (hello.nodePods)',
    replace: 'if (false)',
  },
  {
    name: 'the engine forgets a slice whose unanswered create may still land',
    realm: 'cloud',
    file: 'providers/src/slices/slice-driver.ts',
    find: 'const LATE_CREATE_MS = 120_000',
    replace: 'const LATE_CREATE_MS = 0',
  },
];

export function pathOf({ file }) {
  return fileURLToPath(new URL(`../../packages/${file}`, import.meta.url));
}

/** Throws unless the bug has exactly one place in today's source. */
export function sourceWith(bug) {
  const source = readFileSync(pathOf(bug), 'utf8');
  const { find } = bug;
  const places =
    typeof find === 'string' ? source.split(find).length - 1 : [...source.matchAll(new RegExp(find, 'g'))].length;
  if (places !== 1) throw new Error(`"${bug.name}" fits ${places} places in packages/${bug.file}, and must fit one`);
  return source.replace(find, bug.replace);
}
