import { sum, WHOLE_CHIP } from '@muster/model';
import type { Placement, TraceHost, TracePod } from '@muster/simulator';
import type { CliCommand } from '../cli-command.ts';
import { print, printData, table } from '../output.ts';
import { addExport, addReplay, readTrace } from './simulate-replay.ts';

export function addSimulate(program: CliCommand): void {
  const simulate = program
    .command('simulate')
    .description("run a trace, or the fleet's own history, through the real engine");
  addPack(simulate);
  addReplay(simulate);
  addExport(simulate);
}

function addPack(simulate: CliCommand): void {
  simulate
    .command('pack')
    .description('offer a list of pods to the allocator one at a time, and show how much of the fleet they fill')
    .requiredOption('--hosts <file>', 'CSV with the columns sn, cpu_milli, memory_mib, gpu and model')
    .requiredOption('--pods <file>', 'CSV with name, cpu_milli, memory_mib, num_gpu, gpu_milli and perhaps gpu_spec')
    .option('--json', 'print where each pod went')
    .action(async (options: { hosts: string; pods: string; json?: boolean }) => {
      // Loaded here, so that the other commands start without the engine.
      const { PackingRun, readHosts, readPods } = await import('@muster/simulator');
      const hosts = readHosts(options.hosts, readTrace(options.hosts));
      const pods = readPods(options.pods, readTrace(options.pods));
      const run = new PackingRun(hosts);
      const placements = pods.map((pod) => run.offer(pod));
      await (options.json ? printData({ placements }, 'json') : print(summary(hosts, pods, placements)));
    });
}

function summary(hosts: TraceHost[], pods: TracePod[], placements: Placement[]): string[] {
  const placed = pods.filter((_, index) => placements[index]?.host !== null);
  const capacity = sum(hosts.map(({ chips }) => chips));
  const chipsOf = (some: TracePod[]): string => {
    const chips = sum(some.map((pod) => pod.chips * pod.chipShare)) / WHOLE_CHIP;
    return `${chips} chips${capacity > 0 ? ` (${((chips / capacity) * 100).toFixed(2)}%)` : ''}`;
  };
  return table([
    ['Fleet:', `${hosts.length} hosts`, `${capacity} chips`],
    ['Offered:', `${pods.length} pods`, chipsOf(pods)],
    ['Placed:', `${placed.length} pods`, chipsOf(placed)],
  ]);
}
