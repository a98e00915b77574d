import { resolve } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import type { CoordinatorOptions } from '@muster/coordinator';
import { DEFAULT_URL } from '@muster/model';
import { acceptSettings, notifyReady } from '@muster/service';
import { Option } from 'commander';
import {
  parseDuration,
  parseListenAddress,
  parseNamespaces,
  parsePortRange,
  parseRetention,
  parseSize,
  type PortRange,
  wholeNumberFrom,
} from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import { exportLines } from '../connect.ts';
import { indent, print } from '../output.ts';
import { readProviderSettings } from '../provider-settings.ts';

/** The coordinator takes most flags under their own names. The rest are these. */
interface ServeOptions extends Omit<CoordinatorOptions, 'providers'> {
  suspectAfter?: number;
  lostAfter?: number;
  preferPreviousHost: boolean;
  observeOnly?: boolean;
  preemption: boolean;
  customResourceMaxPriority?: number;
  reserveAfter?: number;
  podPorts?: PortRange;
  providers?: string;
}

export function addServe(program: CliCommand): void {
  const { host: defaultAddress } = new URL(DEFAULT_URL);
  const command = program
    .command('serve')
    .description('run the coordinator')
    .requiredOption('--data-dir <dir>', 'where the database and the tokens are kept')
    .addOption(
      new Option('--listen <host:port>', 'the address to listen on; port 0 picks a free one')
        .argParser(parseListenAddress)
        .default(parseListenAddress(defaultAddress), defaultAddress),
    )
    .option('--advertise <url>', "the URL or host at which other machines reach it (default: this machine's name)")
    .option('--tls', 'use TLS even on loopback; beyond it, that is the default')
    .option('--tls-cert <file>', 'serve this PEM chain instead of making a CA; read again when it changes')
    .option('--tls-key <file>', 'the key of --tls-cert')
    .option('--keep-history <duration>', 'how long to keep events and finished jobs (default: 30d)', parseRetention)
    .option(
      '--keep-finished <count>',
      'how many finished jobs and their pods and incidents to keep, in all (default: 100000)',
      wholeNumberFrom(1),
    )
    .option('--keep-audit <duration>', 'how long to keep the audit log (default: 365d)', parseRetention)
    .option('--upload-quota <size>', 'how much all uploads may take (default: 50Gi)', parseSize)
    .option('--namespace-upload-quota <size>', "how much one namespace's uploads may take (default: 10Gi)", parseSize)
    .option('--webhook-url <url>', 'where to post each incident once it has closed')
    .option('--webhook-secret-file <file>', 'the secret that signs those posts')
    .option('--observe-only', 'record what would be done, as events, and do nothing')
    .option('--kubeconfig <file>', 'run pods in that cluster, on the hosts whose agents have --kubernetes-node')
    .option('--in-cluster', "the same, with this pod's service account")
    .option('--lease <namespace/name>', 'act only while holding that Lease, and exit on losing it')
    .option(
      '--kubernetes-namespaces <names>',
      "work only in these namespaces of the cluster, joined by commas (default: all but Kubernetes' own)",
      parseNamespaces,
    )
    .option('--mark-nodes', "with --kubernetes-namespaces, still give Nodes Muster's condition and taint")
    .option('--opensandbox', "serve OpenSandbox's Pool and BatchSandbox, in place of its controller")
    .option('--volcano-picks-chips', "leave the choice of chips on a host to Volcano's Ascend plugin")
    .option(
      '--protect-namespaces <names>',
      "protect other people's jobs only in these, joined by commas",
      parseNamespaces,
    )
    .option('--no-protect', "leave other people's jobs alone, whatever their labels say")
    .option(
      '--grace-over-time <duration>',
      'how long their pods have to end before they are forced (default: 15m)',
      parseDuration,
    )
    .option('--providers <file>', 'the cloud project that scale groups use, in YAML')
    .option('--agent-binaries <dir>', 'the agents to give to new machines (default: beside this program)')
    .option('--suspect-after <duration>', 'silence before a host takes no new work (default: 3s)', parseDuration)
    .option('--lost-after <duration>', "silence before a host's work moves (default: 10s)", parseDuration)
    .option('--no-prefer-previous-host', 'do not try to return a restarted rank to its host')
    .option('--no-preemption', 'never stop a job to make room for another')
    .option(
      '--custom-resource-max-priority <number>',
      "the most that a custom resource's priority counts for against other namespaces (default: 0)",
      Number,
    )
    .option(
      '--reserve-after <duration>',
      'how long a job waits before hosts are kept for it (default: 5s)',
      parseDuration,
    )
    .option('--pod-ports <first-last>', 'the ports that pods are given (default: 20000-31999)', parsePortRange)
    .action(() => serve(command.optsWithGlobals<ServeOptions>()));
  acceptSettings(command, ['allow-plain-http']);
}

async function serve(options: ServeOptions): Promise<void> {
  const { dataDir, suspectAfter, lostAfter, preferPreviousHost, podPorts } = options;
  const stopAsked = new Promise((ask) => process.once('SIGTERM', ask).once('SIGINT', ask));
  const stopping = new AbortController();
  void stopAsked.then(() => stopping.abort());
  // Loaded here, so that the other commands start without SQLite and the engine.
  const { startCoordinator } = await import('@muster/coordinator');
  const coordinator = await startCoordinator({
    ...options,
    dataDir: resolve(dataDir),
    signal: stopping.signal,
    providers: options.providers === undefined ? undefined : await readProviderSettings(options.providers),
    settings: {
      preferPreviousHost,
      observeOnly: options.observeOnly ?? false,
      preemption: options.preemption,
      customResourceMaxPriority: options.customResourceMaxPriority ?? 0,
      ...(options.reserveAfter !== undefined && { reserveAfterMs: options.reserveAfter }),
      ...(suspectAfter !== undefined && { suspectAfterMs: suspectAfter }),
      ...(lostAfter !== undefined && { lostAfterMs: lostAfter }),
      ...(podPorts !== undefined && { podPorts }),
    },
  });
  // Left to itself, V8 lets the heap grow to four times what is live. Set any earlier, this would slow the load.
  setFlagsFromString('--heap-growing-percent=40');
  const greeting = [
    `Muster is listening on ${coordinator.url}`,
    ...indent(exportLines(options.tlsCert ? { ...coordinator, url: coordinator.advertisedUrl } : coordinator)),
    `Agents join ${coordinator.advertisedUrl} with the token in ${coordinator.joinTokenFile}`,
  ];
  // A coordinator has no reason to stop because nobody reads its greeting.
  print(greeting).catch(() => {});
  notifyReady();
  await Promise.race([stopAsked, coordinator.keepingLease ?? stopAsked]).finally(() => coordinator.close());
}
