import { watchDcmi } from '@muster/probes';
import type { Command } from 'commander';
import { doctorCommand } from './doctor/doctor-command.ts';
import { addHealthOptions, addProbeOptions } from './health-options.ts';
import { DCMI_COMMAND } from './host-probe.ts';
import { DATA_DIR } from './install-command.ts';
import { addPodOptions } from './pod-options.ts';
import { probeCommand } from './probe-command.ts';

export function addHealthCommands(program: Command): void {
  addProbeOptions(
    program
      .command('probe')
      .description("print one reading of this host's chips")
      .option('--json', 'print JSON instead of a table')
      .action(probeCommand),
  );
  addHealthOptions(
    addPodOptions(program.command('doctor'))
      .description('say what the agent finds on this host, and what is missing')
      .option('--json', 'print JSON instead of a list')
      .option('--data-dir <dir>', "the agent's data folder, whose disk is checked", DATA_DIR)
      .action(doctorCommand),
  );
  program.command(DCMI_COMMAND, { hidden: true }).action(watchDcmi);
}
