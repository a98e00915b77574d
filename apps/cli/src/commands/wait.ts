import { type Kind, kinds, MusterError } from '@muster/model';
import { kindArgument, timeoutOption } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import { print } from '../output.ts';
import { label, viewOf } from '../views/index.ts';
import { DELETED, waitFor } from '../wait-for.ts';

export function addWait(program: CliCommand): void {
  program
    .command('wait')
    .description('wait until a resource reaches a state')
    .addArgument(kindArgument('<kind>'))
    .argument('<name>')
    .option(
      '--for <state>',
      `a phase or state, or ${DELETED} (default: Succeeded for a job, Recovered for an incident, else Ready)`,
    )
    .addOption(timeoutOption())
    .action(async (kind: Kind, name: string, options: { for?: string; timeout: number }, command: CliCommand) => {
      const goal = parseGoal(kind, options.for);
      const { client, namespace } = command.connect();
      const target = { kind, name, namespace: kinds[kind].namespaced ? namespace : undefined };
      await waitFor(client, target, { goal, timeoutMs: options.timeout });
      await print([`${label(target)} ${goal}`]);
    });
}

function parseGoal(kind: Kind, text: string | undefined): string {
  const { states, byDefault } = viewOf(kind).wait;
  if (text === undefined) return byDefault;
  const goals = [...states, DELETED];
  const goal = goals.find((state) => state.toLowerCase() === text.toLowerCase());
  if (goal !== undefined) return goal;
  throw new MusterError('invalid', `${kinds[kind].plural} are never "${text}"; --for takes ${goals.join(', ')}`);
}
