// What jobs and pools show of the template that they start pods from.
import type { Pool, Template } from '@muster/model';
import { shellWord } from '../connect.ts';
import { indent } from '../output.ts';
import { pairs, since, tailLines } from './view.ts';

const COMMAND_CHARACTERS_SHOWN = 160;

export function templateFields(template: Template, chips: string): Record<string, string | number | undefined> {
  return {
    Image: template.image,
    Mounts: template.mounts?.map(({ hostPath }) => hostPath).join(', '),
    Command: shortened(template.command.map(shellWord).join(' ')),
    User: template.user,
    Preload: template.preload ? 'yes' : '',
    Chips: chips,
    Processes: template.processes === 'perChip' ? 'one for each chip' : '',
    'Chip models': template.chipModels.join(', '),
    CPU: template.cpu,
    Memory: template.memory,
    'Host selector': pairs(template.hostSelector),
  };
}

export function startFailureLines(failure: Pool['status']['lastFailure']): string[] {
  if (failure === null) return [];
  return [`${failure.pod}, ${since(failure.at)} ago: ${failure.message}`, ...indent(tailLines(failure.logTail))];
}

/** A command may be a whole script. `get -o yaml` shows all of it. */
function shortened(command: string): string {
  return command.length > COMMAND_CHARACTERS_SHOWN ? `${command.slice(0, COMMAND_CHARACTERS_SHOWN)}...` : command;
}
