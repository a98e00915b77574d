import { constants } from 'node:os';
import type { CliCommand } from '../cli-command.ts';
import { DemoFleet } from '../demo/fleet.ts';
import { tellStory } from '../demo/story.ts';
import { interruptible, type StopSignal } from '../interruptible.ts';

export function addDemo(program: CliCommand): void {
  program
    .command('demo')
    .description('watch a spare take over after a chip fault, on three hosts with simulated chips')
    .option('--once', 'let the job finish and exit, instead of staying until Ctrl-C')
    .action(({ once = false }: { once?: boolean }) => interruptible((signal) => demo(once, signal)));
}

async function demo(once: boolean, signal: AbortSignal): Promise<void> {
  const fleet = new DemoFleet();
  try {
    await tellStory(fleet, once, signal);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await fleet.stop();
  }
  if (once && signal.aborted) process.exitCode = 128 + constants.signals[signal.reason as StopSignal];
}
