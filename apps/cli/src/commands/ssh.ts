import { once } from 'node:events';
import { MusterError } from '@muster/model';
import { Option } from 'commander';
import { wholeNumberFrom } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import { withSshFlags } from '../hosts/flags.ts';
import type { LogInFlags } from '../hosts/log-in.ts';
import { interruptible } from '../interruptible.ts';
import { note, print } from '../output.ts';

export function addSsh(program: CliCommand): void {
  withSshFlags(program.command('ssh'))
    .description("open a shell on a host or a slice's worker, or run a command there")
    .argument('<host>')
    .argument('[command...]', "after --; as with ssh, the host's shell reads it")
    .addOption(providersOption())
    .connectedAction(async ({ client }, name: string, words: string[], flags: LogInFlags) => {
      const { logIn } = await import('../hosts/log-in.ts');
      process.exitCode = await logIn(client, name, words, flags);
    });

  program
    .command('tunnel')
    .description('forward a local port to a coordinator on Google Cloud, until interrupted')
    .addOption(providersOption())
    .option('--port <port>', 'the local port (default: any that is free)', wholeNumberFrom(1))
    .action(tunnel);
}

function providersOption(): Option {
  return new Option('--providers <file>', "Google's settings, as for serve").env('MUSTER_PROVIDERS');
}

async function tunnel({ providers, port }: { providers?: string; port?: number }): Promise<void> {
  const { openGcp } = await import('../hosts/gcp.ts');
  const provider = await openGcp(providers);
  await interruptible(async (signal) => {
    const interrupted = once(signal, 'abort').then(() => provider.shutdown());
    const { url, ended, close } = await provider.tunnel(port);
    try {
      await print([url]);
      note('the tunnel is open; use that address as MUSTER_URL, and end it with Ctrl-C');
      await Promise.race([ended, interrupted]);
      if (!signal.aborted) throw new MusterError('unavailable', `the tunnel closed: ${await ended}`);
    } finally {
      await close();
    }
  });
}
