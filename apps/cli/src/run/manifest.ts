import { randomBytes } from 'node:crypto';
import { parse } from 'node:path';
import { API_VERSION, check, type JobManifest, jobManifestSchema, MusterError, type Problem } from '@muster/model';

/** Named after the flags. The schema checks the values, and supplies the defaults. */
export interface JobFlags {
  name?: string;
  replicas?: number;
  chips?: number;
  perChip?: boolean;
  chipModel?: string[];
  slice?: string;
  cpu?: string;
  memory?: string;
  hostSelector?: Record<string, string>;
  workingDir?: string;
  image?: string;
  mount?: string[];
  user?: string;
  setup?: string;
  env?: Record<string, string>;
  secret?: Record<string, string>;
  priority?: number;
  spares?: number;
  preload?: boolean;
  rankTable?: boolean;
  completion?: string;
  restart?: string;
  retries?: number;
  resetAfter?: number;
  failOn?: string[];
  mode?: string;
  signal?: string;
  grace?: number;
  onSubHealth?: string;
  onDisconnect?: string;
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
  const { replicas, priority, spares, completion, rankTable } = flags;
  const { chips, slice, cpu, memory, hostSelector, workingDir, image, user, setup, env, preload } = flags;
  const resources = { chips, chipModels: flags.chipModel, slice, cpu, memory, hostSelector };
  const result = check(jobManifestSchema, {
    apiVersion: API_VERSION,
    kind: 'Job',
    metadata: { name: flags.name ?? nameFor(command), namespace },
    spec: {
      replicas,
      priority,
      spares,
      completion,
      template: {
        command,
        ...resources,
        workingDir,
        image,
        mounts: flags.mount?.map(mountOf),
        user,
        setup,
        env,
        secretEnv: flags.secret,
        preload,
        processes: flags.perChip ? 'perChip' : undefined,
        rankTable,
      },
      recovery: recoveryOf(flags),
    },
  });
  if (result.ok) return result.value;
  throw new MusterError('invalid', inTermsOfFlags(result.problems));
}

function recoveryOf(flags: JobFlags): object {
  const { restart, retries, resetAfter, mode, grace, onSubHealth, onDisconnect } = flags;
  return {
    restart,
    retries,
    resetAfterSeconds: resetAfter && resetAfter / 1000,
    failOn: flags.failOn?.flatMap((codes) => codes.split(',')).map(Number),
    mode,
    // As kill and Slurm take it.
    signal: flags.signal?.toUpperCase().replace(/^(SIG)?/, 'SIG'),
    graceSeconds: grace && grace / 1000,
    onSubHealth,
    onDisconnect,
  };
}

function mountOf(text: string): object {
  const [, hostPath, mountPath, readOnly] = /^([^:]+)(?::(\/[^:]*))?(:ro)?$/.exec(text) ?? [];
  if (hostPath !== undefined) return { hostPath, mountPath, readOnly: readOnly !== undefined };
  throw new MusterError('invalid', `--mount takes HOST_PATH[:CONTAINER_PATH][:ro], and was given ${text}`);
}

export function inTermsOfFlags(problems: Problem[]): string {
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
