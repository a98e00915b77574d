import {
  DEFAULT_PEER_PORT,
  GCP_METADATA_URL,
  hostFactsSchema,
  hostNameSchema,
  messageOf,
  nameSchema,
  nodeNameSchema,
  peerPortSchema,
  VERSION,
  VISIBILITY_VARIABLES,
} from '@muster/model';
import { watchDcmi } from '@muster/probes';
import { acceptSettings, addCompletion } from '@muster/service';
import { Command, Option } from 'commander';
import { doctorCommand } from './doctor/doctor-command.ts';
import {
  durationOption,
  labelFlag,
  logBytesFlag,
  memoryMiBFlag,
  milliCpuFlag,
  schemaFlag,
  withDefault,
} from './flags.ts';
import { DCMI_COMMAND } from './host-probe.ts';
import { addInstall, DATA_DIR } from './install-command.ts';
import { addHealthOptions, addPodOptions, addProbeOptions } from './options.ts';
import { probeCommand } from './probe-command.ts';
import { runCommand } from './run-command.ts';

const program = new Command('muster-agent')
  .description("Watches one host's chips and runs its pods for a Muster coordinator")
  .version(VERSION);

const run = program
  .command('run')
  .description('join a coordinator and run its pods')
  .requiredOption('--coordinator <url>', "the coordinator's address")
  .option('--join-token-file <file>', "a copy of the coordinator's join.token; needed only to join")
  .requiredOption('--data-dir <dir>', "where this host's credential, pods and logs are kept")
  .option('--name <name>', "this host's name in the fleet (default: the machine's)", schemaFlag(hostNameSchema))
  .addOption(durationOption('--probe-interval <duration>', 'how often to read the chips', '2s'))
  .option('--label <name=value...>', 'labels for hostSelector; may be repeated', labelFlag)
  .option(
    '--address <address>',
    'where other hosts reach this one (default: its end of the connection)',
    schemaFlag(hostFactsSchema.shape.address),
  )
  .option(
    '--peer-port <port>',
    `where other agents reach this one (default: ${DEFAULT_PEER_PORT}, or any if that is taken)`,
    (text) => schemaFlag(peerPortSchema.shape.port)(Number(text)),
  )
  .option('--cpu <cores>', 'cores offered to pods (default: all)', milliCpuFlag)
  .option('--memory <quantity>', 'memory offered to pods (default: all)', memoryMiBFlag)
  .addOption(withDefault(new Option('--log-limit <quantity>', 'output kept for each pod'), logBytesFlag, '16Mi'))
  .option(
    '--kubernetes-node <node>',
    'this host is that Kubernetes node, and its pods run there',
    schemaFlag(nodeNameSchema),
  )
  .addOption(
    new Option(
      '--gcp-slice <id>',
      "this is a worker of that slice: take its name, and Google's notices, from the metadata server",
    )
      .argParser(schemaFlag(nameSchema))
      .conflicts('name'),
  )
  .option('--gcp-metadata-url <url>', 'the metadata server, read only with --gcp-slice', GCP_METADATA_URL)
  .option('--allow-plain-http', 'allow an http:// coordinator on another machine')
  .option('--ca-file <file>', "the coordinator's CA, if the join token names none and the system lacks it")
  .action(runCommand);
addPodOptions(run);
addHealthOptions(run);
acceptSettings(run);

const probe = program
  .command('probe')
  .description("print one reading of this host's chips")
  .option('--json', 'print JSON instead of a table')
  .addOption(
    new Option('--replay <file>', 'read what `doctor --capture` saved, instead of this host').conflicts([
      'simulate',
      'vendor',
      'hostRoot',
    ]),
  )
  .action(probeCommand);
addProbeOptions(probe);

const doctor = addPodOptions(program.command('doctor'))
  .description('say what the agent finds on this host, and what is missing')
  .option('--json', 'print JSON instead of a list')
  .option('--data-dir <dir>', "the agent's data folder, whose disk is checked", DATA_DIR)
  .option('--kubernetes-node <node>', 'this host is that Kubernetes node', schemaFlag(nodeNameSchema))
  .addOption(
    new Option('--capture <file>', "save the probes' raw output, with addresses and serial numbers replaced").conflicts(
      'simulate',
    ),
  )
  .action(doctorCommand);
addHealthOptions(doctor);

program.command(DCMI_COMMAND, { hidden: true }).action(watchDcmi);
addInstall(program, run);
addCompletion(program);

// The vendor's tools must see every chip, and do not support this variable.
delete process.env[VISIBILITY_VARIABLES.ascend];

program.parseAsync().catch((error: unknown) => program.error(`error: ${messageOf(error)}`));
