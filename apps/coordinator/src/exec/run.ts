import { type ControlPlane, findPod } from '@muster/api';
import type { Command, Exec, Runtime } from '@muster/engine';
import type { PodRecord } from '@muster/fleet';
import { type ExecResult, MusterError } from '@muster/model';
import { auditEntry } from '../access/audit.ts';
import type { Caller } from '../access/caller.ts';

export interface ExecCall extends Omit<Exec, 'users'> {
  pod: { namespace: string; name: string };
  caller: Caller;
  ip: string;
  commit: <T>(command: Command<T>) => Promise<T>;
}

export type RunExec = (call: ExecCall) => Promise<ExecResult>;

/** Runs commands in pods, each only once its audit entry is stored. */
export function execRunner({ engine, agents }: ControlPlane, kubernetes: Runtime | undefined): RunExec {
  return async ({ pod: reference, caller, ip, commit, ...exec }) => {
    const pod = await commit<PodRecord>(({ fleet }) => {
      const found = findPod(fleet, { kind: 'Pod', ...reference });
      if (!engine.acting)
        throw new MusterError('conflict', 'the coordinator only observes, so it runs nothing in pods');
      if (found.owner.kind === 'Host' && caller.role !== 'admin') {
        throw new MusterError('forbidden', `pod ${found.name} belongs to its host, which needs the admin role`);
      }
      if (found.state === 'pending' || found.state === 'ended') {
        throw new MusterError('conflict', `pod ${found.name} has ${found.state === 'ended' ? 'ended' : 'not started'}`);
      }
      // Arguments may hold secrets.
      const what = `Asked to run ${exec.command[0]?.slice(0, 256)}`;
      return { plan: [auditEntry({ caller, ip }, { kind: 'Pod', ...reference }, 'Exec', what)], reply: () => found };
    });
    const runtime: Runtime | undefined = { process: agents, kubernetes }[pod.runtime];
    if (!runtime) {
      throw new MusterError('unavailable', `pod ${pod.name} runs in Kubernetes, and serve was not given --kubeconfig`);
    }
    return runtime.exec(pod, { ...exec, users: caller.role === 'admin' ? null : [...caller.users] });
  };
}
