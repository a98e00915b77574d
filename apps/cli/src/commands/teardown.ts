import { setTimeout as sleep } from 'node:timers/promises';
import { count, formatDuration, MusterError } from '@muster/model';
import { timeoutOption } from '../arguments.ts';
import type { CliCommand, Session } from '../cli-command.ts';
import { print } from '../output.ts';

const POLL_MS = 250;

export function addTeardown(program: CliCommand): void {
  program
    .command('teardown')
    .description('delete every scale group and every slice of this cluster, with the work on them')
    .option('--dry-run', 'only list what would be deleted')
    .addOption(timeoutOption('how long to wait for the slices to go', '60s'))
    .connectedAction(teardown);
}

async function teardown({ client }: Session, options: { dryRun?: boolean; timeout: number }): Promise<void> {
  const { dryRun = false, timeout } = options;
  const { scaleGroups, slices, unlisted } = await client.call('tearDown', { query: { dryRun } });
  const verb = dryRun ? 'would delete' : 'deleting';
  await print([
    ...scaleGroups.map((name) => `${verb} scalegroup/${name}`),
    ...slices.map(({ name, zone, pods }) => `${verb} slice/${name} in ${zone}, with ${count(pods, 'pod')}`),
  ]);

  const deadline = Date.now() + timeout;
  let remaining = dryRun ? [] : await client.list('Slice');
  while (remaining.length > 0 && Date.now() < deadline) {
    await sleep(POLL_MS);
    remaining = await client.list('Slice');
  }
  const problems = [
    ...remaining.map(({ metadata, spec, status }) =>
      [`slice/${metadata.name} in ${spec.zone} remains after ${formatDuration(timeout)}`, ...status.notes].join('; '),
    ),
    ...unlisted.map((reason) => `there may be more slices: ${reason}`),
  ];
  if (problems.length > 0) throw new MusterError('unavailable', problems.join('\n'));
  if (!dryRun) await print(['no slice remains']);
  else if (scaleGroups.length + slices.length === 0) await print(['there is nothing to delete']);
}
