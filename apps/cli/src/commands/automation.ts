// The two things that hold Muster back from acting: a person's pause, and the breaker.
import type { Automation } from '@muster/model';
import { parseDuration } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import { print } from '../output.ts';
import { withReason } from '../views/view.ts';

const WORDS: Record<Automation['state'], string> = {
  Running: 'running',
  Paused: 'paused',
  ObserveOnly: 'only observing',
};

export function addAutomation(program: CliCommand): void {
  const automation = program.command('automation').description('pause and resume what Muster does by itself');

  automation
    .command('status', { isDefault: true })
    .description('show whether Muster acts on what it sees')
    .outputOption()
    .connectedAction(async ({ client, show }) => {
      const state = await client.call('getAutomation');
      await show(state, linesOf(state));
    });

  automation
    .command('pause')
    .description('withhold new recoveries, drains and repairs; `muster events --type Withheld` shows them')
    .option('--reason <text>', 'why')
    .option('--ttl <duration>', 'resume this long from now', parseDuration)
    .connectedAction(async ({ client }, { reason, ttl }: { reason?: string; ttl?: number }) => {
      await print(linesOf(await client.call('pauseAutomation', { body: { reason, ttlSeconds: ttl && ttl / 1000 } })));
    });

  automation
    .command('resume')
    .description('act again, on whatever is still wrong')
    .connectedAction(async ({ client }) => print(linesOf(await client.call('resumeAutomation'))));
}

function linesOf({ state, reason, until }: Automation): string[] {
  return [withReason(`automation is ${WORDS[state]}${until === null ? '' : ` until ${until}`}`, reason)];
}

export function addBreaker(program: CliCommand): void {
  const breaker = program
    .command('breaker')
    .description('the guard that keeps work in place when many hosts fall silent or fail together');
  const calls = [
    { name: 'status', route: 'getBreaker', description: 'show whether the breaker is open' },
    {
      name: 'reset',
      route: 'resetBreaker',
      description: 'confirm that those hosts are really down or faulty, so their work moves',
    },
  ] as const;

  for (const { name, route, description } of calls) {
    breaker
      .command(name, { isDefault: name === 'status' })
      .description(description)
      .outputOption()
      .connectedAction(async ({ client, show }) => {
        const state = await client.call(route);
        await show(state, [withReason(`breaker ${state.open ? 'open' : 'closed'}`, state.reason)]);
      });
  }
}
