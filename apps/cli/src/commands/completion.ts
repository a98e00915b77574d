import { kinds, kindSchema } from '@muster/model';
import { addCompletion } from '@muster/service';
import type { Command } from 'commander';

export function addCompletionOfKinds(program: Command): void {
  addCompletion(program, { kind: kindSchema.options.map((kind) => kinds[kind].plural) });
}
