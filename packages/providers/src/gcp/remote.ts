// How to log in to Google's machines.
import { type GcpSettings, MusterError, type SliceTemplate, type WorkerStatus } from '@muster/model';
import type { OsLogin } from './os-login.ts';
import type { Place } from './project.ts';

const DEFAULT_USER = 'muster';

/** A VM or a TPU. Its `ssh` settings win over the provider's. */
export type Machine = Place & Pick<SliceTemplate, 'ssh'>;

export interface RemoteWorker extends Machine {
  readonly index: number;
  readonly worker: WorkerStatus;
}

/** A program to start with no shell, or where to connect. */
export type Remote =
  | { readonly via: 'gcloud'; readonly words: string[] }
  | {
      readonly via: 'ssh';
      readonly destination: { readonly host: string; readonly user: string };
      readonly keyFile: string | undefined;
      /** The worker's id, as its address will pass to other machines. */
      readonly hostKeyName: string;
    };

export function sshMetadata({ ssh }: GcpSettings): Record<string, string> {
  return ssh.osLogin ? { 'enable-oslogin': 'TRUE', 'block-project-ssh-keys': 'TRUE' } : {};
}

/** Without a command, it is a login shell. */
export async function remoteOf(
  { settings, osLogin }: { settings: GcpSettings; osLogin: OsLogin },
  target: RemoteWorker,
  command: string | undefined,
): Promise<Remote> {
  if (target.kind === 'vm' || settings.ssh.iap || !settings.ssh.osLogin) {
    const ending = command === undefined ? [] : ['--command', command];
    return { via: 'gcloud', words: [...gcloudSsh(settings, target, target.index), ...ending] };
  }
  const { id, externalAddress, internalAddress } = target.worker;
  const host = externalAddress ?? internalAddress;
  if (host === null) throw new MusterError('unavailable', `${id} has no address yet`);
  const { user: configured, keyFile } = loginOf(settings, target);
  if (keyFile !== undefined) await osLogin.register(keyFile);
  const user = settings.ssh.osLoginUser ?? configured ?? (await osLogin.username());
  return { via: 'ssh', destination: { host, user }, keyFile, hostKeyName: id };
}

export function gcloudSsh(settings: GcpSettings, machine: Machine, workerIndex = 0): string[] {
  const { osLogin, iap, impersonateServiceAccount: account } = settings.ssh;
  const { user = DEFAULT_USER, keyFile } = loginOf(settings, machine);
  const isVm = machine.kind === 'vm';
  // For TPUs, only the alpha command has the flag for IAP.
  const track = iap ? ['alpha'] : [];
  return [
    'gcloud',
    ...(isVm ? ['compute', 'ssh'] : [...track, 'compute', 'tpus', 'tpu-vm', 'ssh']),
    // With OS Login, gcloud finds the user itself.
    osLogin ? machine.id : `${user}@${machine.id}`,
    `--zone=${machine.zone}`,
    `--project=${settings.project}`,
    ...(isVm ? [] : [`--worker=${workerIndex}`]),
    ...(iap ? ['--tunnel-through-iap'] : []),
    ...(keyFile === undefined ? [] : [`--ssh-key-file=${keyFile}`]),
    ...(account === undefined ? [] : [`--impersonate-service-account=${account}`]),
    '--quiet',
    '--ssh-flag=-oBatchMode=yes',
  ];
}

/** Google's images refuse root. */
function loginOf(settings: GcpSettings, { ssh }: Machine): { user: string | undefined; keyFile: string | undefined } {
  const user = [ssh?.user, settings.ssh.user].find((each) => each !== undefined && each !== 'root');
  return { user, keyFile: ssh?.keyFile ?? settings.ssh.keyFile };
}
