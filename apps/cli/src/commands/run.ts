import { formatBytes, limits } from '@muster/model';
import { Option } from 'commander';
import { collect, outputOption, parseDuration, parseVariable, wholeNumberFrom } from '../arguments.ts';
import type { CliCommand, Session } from '../cli-command.ts';
import { interruptible } from '../interruptible.ts';
import { note } from '../output.ts';
import { runInForeground } from '../run/foreground.ts';
import { type JobFlags, manifestOf, submit } from '../run/manifest.ts';
import { uploadFolder } from '../upload-folder.ts';
import { viewOf } from '../views/index.ts';

interface RunOptions extends JobFlags {
  upload?: string;
  detach?: boolean;
  dryRun?: boolean;
}

export function addRun(program: CliCommand): void {
  program
    .command('run')
    .description('run a command as a job, follow its output, and exit with its result')
    .usage('[options] -- COMMAND...')
    .showHelpAfterError('usage: muster run [options] -- COMMAND...')
    .argument('[command...]')
    .option('--name <name>', 'the name of the job (default: from the command, with a random ending)')
    .option('--replicas <number>', 'how many pods (default: 1)', wholeNumberFrom(1))
    .option('--chips <number>', 'chips for each pod, or a share of one such as 0.5 (default: 0)', Number)
    .option('--per-chip', 'start the command once for each chip, with no launcher')
    .option('--chip-model <model>', 'only chips of this model; may be repeated', collect)
    .option('--slice <type>', 'one whole TPU slice, such as v5litepod-16')
    .option('--cpu <cores>', 'for each pod')
    .option('--memory <size>', 'for each pod, such as 16Gi')
    .option('--host-selector <label=value>', 'only hosts with this label; may be repeated', parseVariable)
    .option('--upload <folder>', `run in a copy of this folder, of up to ${formatBytes(limits.uploadBytes)}`)
    .addOption(new Option('--working-dir <path>', 'run in a folder that the hosts have').conflicts('upload'))
    .option('--image <image>', 'run in a container')
    .option('--mount <path[:target][:ro]>', "a host's folder that the container sees; may be repeated", collect)
    .option('--user <name>', 'the Unix user to run as')
    .option('--setup <script>', 'a shell script that runs first, such as "source /opt/venv/bin/activate"')
    .option('--env <name=value>', 'a variable; may be repeated', parseVariable)
    .option('--secret <name=secret>', 'a variable that holds a secret; may be repeated', parseVariable)
    .option('--priority <number>', 'a higher one goes first (default: 0)', Number)
    .option('--spares <number>', 'pods kept ready to take over a rank (default: 0)', wholeNumberFrom(0))
    .option('--preload', 'the command starts early, and reads $MUSTER_ASSIGNMENT to wait for its rank')
    .option('--rank-table', "on Ascend, name HCCL's rank table in $RANK_TABLE_FILE")
    .option('--completion <ranks>', 'who must succeed for the job to: all, or leader for rank 0 (default: all)')
    .option('--restart <scope>', 'what a fault restarts: job, pod or never (default: job)')
    .option('--retries <number>', "for the program's own failures (default: 3)", wholeNumberFrom(0))
    .option('--reset-after <duration>', 'healthy running that refills the retries (default: 30m)', parseDuration)
    .option('--fail-on <codes>', 'exit codes that are not retried, such as 2,42; may be repeated', collect)
    .option('--mode <mode>', 'how pods are stopped: grace or force (default: grace)')
    .option('--signal <name>', 'what a graceful stop sends, such as SIGUSR1 (default: SIGTERM)')
    .option('--grace <duration>', 'from that signal to SIGKILL (default: 30s)', parseDuration)
    .option('--on-sub-health <action>', 'ignore, graceExit, forceExit or hotSwitch (default: ignore)')
    .option('--on-disconnect <action>', 'freeze, keep or stop (default: freeze)')
    .option('-d, --detach', "print the job's name and return at once")
    .option('--dry-run', 'send and start nothing; show where it would run, or with -o the job')
    .addOption(outputOption('json', 'yaml').implies({ detach: true }))
    .connectedAction(run);
}

async function run(session: Session, words: string[], options: RunOptions): Promise<void> {
  const { upload: folder, detach, dryRun } = options;
  const { client, namespace, show } = session;
  const manifest = manifestOf(words, namespace, options);
  if (dryRun) {
    const wouldBe = await submit(client, manifest, { dryRun: true });
    return show(wouldBe, viewOf('Job').preview?.(wouldBe) ?? []);
  }
  // An upload may take minutes, so a refusal should come first.
  if (folder !== undefined) await submit(client, manifest, { dryRun: true });

  const job = await interruptible(async (signal) => {
    if (folder !== undefined) manifest.spec.template.upload = await uploadFolder(session, folder, signal);
    return submit(client, manifest);
  });
  if (detach) return show(job, [job.metadata.name]);
  note(`job ${job.metadata.name} submitted`);
  process.exitCode = await runInForeground(client, job);
}
