import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import type { Client } from '@muster/client';
import { AgentBinaries, type Architecture } from '@muster/coordinator/agent-binaries';
import { messageOf, MusterError } from '@muster/model';
import { withJoinToken } from './join-token.ts';

/** `e_machine` in an ELF header. */
const ELF_MACHINES: Record<Architecture, number> = { x64: 62, arm64: 183 };

export interface AgentBinary {
  readonly bytes: Buffer;
  readonly sum: string;
}

/** Agent binaries from the folder given, or else from beside this program or from the coordinator. Each is read once. */
export function agentSource(client: Client, dir: string | undefined): (arch: Architecture) => Promise<AgentBinary> {
  const binaries = new Map<Architecture, Promise<AgentBinary>>();
  return (arch) => {
    const binary = binaries.get(arch) ?? readBinary(client, dir, arch).then((bytes) => checked(bytes, arch));
    binaries.set(arch, binary);
    return binary;
  };
}

function checked(bytes: Buffer, arch: Architecture): AgentBinary {
  if (bytes.toString('latin1', 1, 4) === 'ELF' && bytes[18] !== ELF_MACHINES[arch])
    throw new MusterError('invalid', `the file that should be muster-agent-${arch} is built for another architecture`);
  return { bytes, sum: createHash('sha256').update(bytes).digest('hex') };
}

async function readBinary(client: Client, dir: string | undefined, arch: Architecture): Promise<Buffer> {
  const file = new AgentBinaries(dir).fileOf(arch);
  if (file !== undefined) return readFile(file);
  if (dir !== undefined) throw new MusterError('notFound', `${dir} has no muster-agent-${arch}`);
  const download = async (token: string): Promise<Buffer> => buffer(await client.agentBinary(arch, token));
  return withJoinToken(client, { ttlSeconds: 60 }, download).catch((cause: unknown) => {
    const advice = `name a folder that has muster-agent-${arch} with --agent-binaries`;
    throw new MusterError('notFound', `${messageOf(cause)}; ${advice}`, { cause });
  });
}
