// The flags that several commands share.
import { resolve } from 'node:path';
import { type ChipFacts, unixUserSchema } from '@muster/model';
import { type Command, Option } from 'commander';
import type { EngineChoice } from './container/engine.ts';
import { cgroupFlag, durationOption, schemaFlag } from './flags.ts';

type Switch = 'on' | 'off';

/** Named after the flags. Durations are in ms. */
export interface ProbeFlags {
  vendor: ChipFacts['vendor'] | 'auto' | 'none';
  simulate?: string;
  hostRoot: string;
  /** Set where the kubelet starts the pods. */
  kubernetesNode?: string;
  probeTimeout: number;
}

export interface HealthFlags extends ProbeFlags {
  dcmi: Switch;
  hostChecks?: Switch;
  checkDisk?: string[];
  checkDir?: string;
  checkInterval: number;
}

/** The flags that say how chips are read. */
export function addProbeOptions(command: Command): void {
  const vendors = ['auto', 'ascend', 'tpu', 'nvidia', 'none'];
  command
    .addOption(new Option('--vendor <name>', 'whose chips to read').choices(vendors).default('auto'))
    .option('--simulate <model:count>', 'use simulated chips, such as 910b:8')
    .option('--host-root <dir>', "where the host's sys, dev, proc, etc and tmp are", (dir) => dir && resolve(dir), '/')
    .addOption(durationOption('--probe-timeout <duration>', 'when to give up on a reading or a check', '30s'));
}

/** Those, and the flags for what is watched between readings. */
export function addHealthOptions(command: Command): void {
  addProbeOptions(command);
  command
    .addOption(toggle('--dcmi <switch>', "subscribe to the Ascend driver's fault events").default('on'))
    .addOption(
      toggle(
        '--host-checks <switch>',
        "check the data folder's disk and the kernel log (default: on, unless simulating)",
      ),
    )
    .option('--check-disk <dir...>', 'other folders that must have room and take writes; may be repeated')
    .option('--check-dir <dir>', 'your own checks: executables that exit 0, 1 (no new work) or 100 (move work)')
    .addOption(durationOption('--check-interval <duration>', 'how often the host is checked', '30s'));
}

function toggle(flags: string, description: string): Option {
  return new Option(flags, description).choices(['on', 'off']);
}

export interface PodFlags {
  podUser?: string;
  podCgroup?: string;
  containerEngine?: EngineChoice;
  allowMount?: string[];
}

/** The flags that say how pods are confined. */
export function addPodOptions(command: Command): Command {
  return command
    .option(
      '--pod-user <name>',
      'whom pods of the namespace `default` run as; other namespaces get users of their own',
      schemaFlag(unixUserSchema),
    )
    .option('--pod-cgroup <path>', "a delegated cgroup, in which pods' CPU and memory are enforced", cgroupFlag)
    .addOption(
      new Option(
        '--container-engine <name>',
        'what runs pods with an `image` (default: auto; none with --simulate)',
      ).choices(['auto', 'podman', 'docker', 'none']),
    )
    .option('--allow-mount <dir...>', 'folders within which containers may mount; may be repeated');
}
