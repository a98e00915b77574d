import { createReadStream } from 'node:fs';
import type { Applied } from '@muster/model';
import { collect } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import { contextNamespace, type GlobalOptions } from '../connect.ts';
import type { Source } from '../manifest/read.ts';
import { indent, note } from '../output.ts';
import { label, referenceTo, viewOf } from '../views/index.ts';

interface ApplyOptions extends GlobalOptions {
  filename: string[];
  dryRun?: boolean;
  again?: boolean;
}

export function addApply(program: CliCommand): void {
  const command = program
    .command('apply')
    .description('create or update the resources in manifests, all or none')
    .requiredOption('-f, --filename <file>', 'YAML or JSON, or - for standard input; may be repeated', collect)
    .option('--dry-run', 'change nothing, and show what each job, pool or claim would get or why it would wait')
    .option('--again', 'run jobs again that have finished and been forgotten')
    .outputOption()
    .action(async () => {
      const { filename, namespace, dryRun = false, again } = command.optsWithGlobals<ApplyOptions>();
      // Only this command pays for loading the YAML parser.
      const { locateRefusal, readManifests } = await import('../manifest/read.ts');
      const manifests = await readManifests([...new Set(filename)].map(sourceOf), namespace, contextNamespace(command));
      const { client, show } = command.connect();
      const result = await client
        .call('apply', { query: { dryRun, again }, body: { items: manifests.map(({ manifest }) => manifest) } })
        .catch((error: unknown) => Promise.reject(locateRefusal(error, manifests)));

      for (const { resource, warnings } of result.items) {
        for (const warning of warnings) note(`warning: ${label(referenceTo(resource))}: ${warning}`);
      }
      const lines = result.items.flatMap((item) => outcomeLines(item, dryRun));
      await show(result, lines);
    });
}

function sourceOf(file: string): Source {
  return file === '-' ? { file: 'stdin', open: () => process.stdin } : { file, open: () => createReadStream(file) };
}

function outcomeLines({ outcome, resource }: Applied, dryRun: boolean): string[] {
  const line = `${label(referenceTo(resource))} ${outcome}`;
  return dryRun ? [`${line} (dry run)`, ...indent(viewOf(resource.kind).preview?.(resource) ?? [])] : [line];
}
