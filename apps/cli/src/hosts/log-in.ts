import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import type { Client } from '@muster/client';
import { type Host, messageOf, MusterError, type Slice, SLICE_LABEL, sliceKindOf } from '@muster/model';
import type { Remote } from '@muster/providers';
import type { Destination, SshOverrides } from '@muster/providers/ssh';
import { interruptible, type StopSignal } from '../interruptible.ts';
import { note } from '../output.ts';
import type { SshFlags } from './flags.ts';
import { openGcp } from './gcp.ts';
import { destinationOf, SshAccess } from './ssh-access.ts';

export interface LogInFlags extends SshFlags {
  providers?: string;
}

/** Runs a command on a host, or opens its shell. Resolves to the exit code. */
export async function logIn(client: Client, name: string, words: string[], flags: LogInFlags): Promise<number> {
  const command = words.join(' ') || undefined;
  const host = await client.find('Host', name);
  const slice = await cloudSliceOf(client, name, host);
  if (!slice) {
    if (!host) throw new MusterError('notFound', `host ${name} not found`);
    return overSsh(flags, destinationOf(host), command);
  }
  const remote = await remoteOf(slice, name, command, flags);
  if (remote.via === 'gcloud') return runProgram(remote.words);
  const { destination, keyFile, hostKeyName } = remote;
  return overSsh(flags, destination, command, { hostKeyName, keyFiles: keyFile ? [keyFile] : undefined });
}

/** A worker that has failed to join is the one that most needs looking at. */
async function cloudSliceOf(client: Client, name: string, host: Host | null): Promise<Slice | undefined> {
  if (host && !(SLICE_LABEL in host.status.labels)) return undefined;
  return (await client.list('Slice')).find(
    ({ spec, status }) => spec.provider === 'gcp' && status.workers.some((worker) => worker.host === name),
  );
}

async function remoteOf(slice: Slice, name: string, command: string | undefined, flags: LogInFlags): Promise<Remote> {
  const { origin, zone, template } = slice.spec;
  const index = slice.status.workers.findIndex(({ host }) => host === name);
  const worker = { id: name, internalAddress: null, externalAddress: null, ...slice.status.workers[index] };
  const ssh = { ...template.ssh, keyFile: flags.identity?.[0] ?? template.ssh?.keyFile };
  const provider = await openGcp(flags.providers);
  return provider.remote(
    { id: slice.metadata.name, origin, zone, kind: sliceKindOf(template), ssh, index, worker },
    command,
  );
}

async function overSsh(
  flags: SshFlags,
  destination: Destination,
  command: string | undefined,
  overrides?: SshOverrides,
): Promise<number> {
  const access = new SshAccess(flags);
  return interruptible(async (signal) => {
    signal.addEventListener('abort', access.close);
    try {
      const target = await access.resolve(destination, overrides);
      const session = await access.connect(target, (cause) => note(`${cause}; trying again`));
      return await session.attach(command);
    } catch (error) {
      if (signal.aborted) return 128 + constants.signals[signal.reason as StopSignal];
      throw error;
    } finally {
      access.close();
    }
  });
}

async function runProgram([program = '', ...args]: string[]): Promise<number> {
  const child = spawn(program, args, { stdio: 'inherit' });
  await once(child, 'exit').catch((cause: unknown) => {
    throw new MusterError('unavailable', `cannot start ${program}: ${messageOf(cause)}`, { cause });
  });
  return child.exitCode ?? 1;
}
