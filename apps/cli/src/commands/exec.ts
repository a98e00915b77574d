import { formatDuration } from '@muster/model';
import { parseDuration } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import { note } from '../output.ts';

/** As `timeout` gives. */
const TIMED_OUT = 124;

type ExecOptions = { timeout?: number; stdin: boolean };

export function addExec(program: CliCommand): void {
  program
    .command('exec')
    .description("run a command in a pod, and exit with the command's code")
    .usage('[options] <pod> -- <command...>')
    .showHelpAfterError('usage: muster exec [options] POD -- COMMAND...')
    .argument('<pod>')
    .argument('<command...>')
    .option('--timeout <duration>', `kill the command after this long, and exit ${TIMED_OUT}`, parseDuration)
    .option('--no-stdin', 'give the command no input, and leave ours unread')
    .connectedAction(async ({ client, namespace }, pod: string, words: string[], options: ExecOptions) => {
      const { timeout } = options;
      const stdin = options.stdin ? process.stdin : undefined;
      const { stdout, stderr } = process;
      const { exitCode } = await client
        .exec(pod, { namespace, command: words, timeoutSeconds: timeout && timeout / 1000, stdin, stdout, stderr })
        .finally(() => stdin?.destroy());
      if (exitCode === null) note(`error: the command was killed after ${formatDuration(timeout ?? 0)}`);
      process.exitCode = exitCode ?? TIMED_OUT;
    });
}
