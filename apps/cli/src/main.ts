import { codeOf, messageOf, VERSION } from '@muster/model';
import { CliCommand } from './cli-command.ts';
import { addCommands } from './commands/index.ts';
import { note } from './output.ts';

const program = new CliCommand('muster')
  .description('Keeps accelerator work running on healthy chips')
  .version(VERSION)
  .option('-n, --namespace <name>', 'the namespace to work in (default: "default")')
  .option('--context <name>', 'the saved context to use, instead of the current one')
  .option('--allow-plain-http', 'let tokens travel unencrypted beyond this machine')
  .configureHelp({ showGlobalOptions: true })
  .addHelpText('after', '\n`muster login` says which coordinator to use, or MUSTER_URL and MUSTER_TOKEN do.');

async function main(): Promise<void> {
  const [name] = program.parseOptions(process.argv.slice(2)).operands;
  await addCommands(program, name);
  await program.parseAsync();
}

// A failed write rejects where it was made, so that the command can clean up. The event would end the process first.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

main().catch((error: unknown) => {
  // The reader, such as `head`, has all that it wanted.
  if (codeOf(error) === 'EPIPE') return;
  note(`error: ${messageOf(error)}`);
  // Calling process.exit would cut off output that a pipe has not yet taken.
  process.exitCode = 1;
});
