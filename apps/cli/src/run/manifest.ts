// The job that the flags of `muster run` describe. Whoever refuses it, the refusal names the flags.
import { randomBytes } from 'node:crypto';
import { parse } from 'node:path';
import type { Client } from '@muster/client';
import {
  API_VERSION,
  check,
  type Job,
  type JobManifest,
  jobManifestSchema,
  MusterError,
  type Problem,
} from '@muster/model';
import { note } from '../output.ts';

/** The flags that set the field of their own name, by where that field is. */
const SAME_NAMED = {
  spec: ['replicas', 'priority', 'spares', 'completion'],
  resources: ['chips', 'slice', 'cpu', 'memory', 'hostSelector'],
  program: ['workingDir', 'image', 'user', 'setup', 'env', 'preload', 'rankTable'],
  recovery: ['restart', 'retries', 'mode', 'onSubHealth', 'onDisconnect'],
} as const;

type SameNamed = (typeof SAME_NAMED)[keyof typeof SAME_NAMED][number];

/** Named after the flags. The schema checks the values, and supplies the defaults. */
export interface JobFlags extends Partial<Record<SameNamed, unknown>> {
  name?: string;
  perChip?: boolean;
  chipModel?: string[];
  mount?: string[];
  secret?: Record<string, string>;
  resetAfter?: number;
  failOn?: string[];
  signal?: string;
  grace?: number;
}

const FLAGS_NAMED_OTHERWISE: Record<string, string> = {
  command: 'the command, after --',
  chipModels: '--chip-model',
  mounts: '--mount',
  secretEnv: '--secret',
  processes: '--per-chip',
  graceSeconds: '--grace',
  resetAfterSeconds: '--reset-after',
};
const GROUPS: unknown[] = ['items', 0, 'metadata', 'spec', 'template', 'recovery'];

export function manifestOf(command: string[], namespace: string, flags: JobFlags): JobManifest {
  const copied = (names: readonly SameNamed[]): object => Object.fromEntries(names.map((name) => [name, flags[name]]));
  const result = check(jobManifestSchema, {
    apiVersion: API_VERSION,
    kind: 'Job',
    metadata: { name: flags.name ?? nameFor(command), namespace },
    spec: {
      ...copied(SAME_NAMED.spec),
      template: {
        command,
        ...copied([...SAME_NAMED.resources, ...SAME_NAMED.program]),
        chipModels: flags.chipModel,
        mounts: flags.mount?.map(mountOf),
        secretEnv: flags.secret,
        processes: flags.perChip ? 'perChip' : undefined,
      },
      recovery: {
        ...copied(SAME_NAMED.recovery),
        resetAfterSeconds: flags.resetAfter && flags.resetAfter / 1000,
        failOn: flags.failOn?.flatMap((codes) => codes.split(',')).map(Number),
        // As kill and Slurm take it.
        signal: flags.signal?.toUpperCase().replace(/^(SIG)?/, 'SIG'),
        graceSeconds: flags.grace && flags.grace / 1000,
      },
    },
  });
  if (result.ok) return result.value;
  throw new MusterError('invalid', inTermsOfFlags(result.problems));
}

function mountOf(text: string): object {
  const [, hostPath, mountPath, readOnly] = /^([^:]+)(?::(\/[^:]*))?(:ro)?$/.exec(text) ?? [];
  if (hostPath !== undefined) return { hostPath, mountPath, readOnly: readOnly !== undefined };
  throw new MusterError('invalid', `--mount takes HOST_PATH[:CONTAINER_PATH][:ro], and was given ${text}`);
}

function inTermsOfFlags(problems: Problem[]): string {
  return problems
    .map(({ path, message }) => {
      const field = path.find((part) => !GROUPS.includes(part))?.toString();
      if (field === undefined) return `the job ${message}`;
      const flag =
        FLAGS_NAMED_OTHERWISE[field] ?? `--${field.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
      return `${flag}: ${message}`;
    })
    .join('\n');
}

/** `torchrun train.py` gives train-3f9a1c. */
function nameFor(command: string[]): string {
  const program = command.find((word) => /^\S+\.(py|sh)$/.test(word)) ?? command[0] ?? '';
  const words = parse(program)
    .name.toLowerCase()
    .slice(0, 30)
    .match(/[a-z0-9]+/g) ?? ['run'];
  return [...words, randomBytes(3).toString('hex')].join('-');
}

/** A dry run gives the job as it would be, and throws what a real one would. */
export async function submit(client: Client, manifest: JobManifest, { dryRun = false } = {}): Promise<Job> {
  const { name, namespace } = manifest.metadata;
  // Applying over an ended job would run nothing, and report that job's result as this one's.
  if (await client.find('Job', name, { namespace })) {
    throw new MusterError('conflict', `job ${name} exists; delete it first, or use another --name`);
  }
  try {
    const { items } = await client.call('apply', { query: { dryRun, again: true }, body: { items: [manifest] } });
    for (const warning of dryRun ? [] : (items[0]?.warnings ?? [])) note(`warning: ${warning}`);
    return items[0]?.resource as Job;
  } catch (error) {
    if (!(error instanceof MusterError) || error.problems.length === 0) throw error;
    throw new MusterError(error.code, inTermsOfFlags(error.problems));
  }
}
