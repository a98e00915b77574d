import { createReadStream } from 'node:fs';
import type { Applied } from '@muster/model';
import type { Command } from 'commander';
import { collect, outputOption } from '../arguments.ts';
import { connect, contextNamespace, type GlobalOptions } from '../connect.ts';
import type { Source } from '../manifest/read.ts';
import { type DataFormat, indent, note, print, printData } from '../output.ts';
import { label, referenceTo, viewOf } from '../views/index.ts';

interface ApplyOptions extends GlobalOptions {
  filename: string[];
  dryRun?: boolean;
  output?: DataFormat;
}

export function addApply(program: Command): void {
  const command = program
    .command('apply')
    .description('create or update the resources in manifests, all or none')
    .requiredOption('-f, --filename <file>', 'YAML or JSON, or - for standard input; may be repeated', collect)
    .option('--dry-run', 'change nothing, and show what each job, pool or claim would get or why it would wait')
    .addOption(outputOption('json', 'yaml'))
    .action(async () => {
      const { filename, namespace, dryRun = false, output } = command.optsWithGlobals<ApplyOptions>();
      // Only this command pays for loading the YAML parser.
      const { locateRefusal, readManifests } = await import('../manifest/read.ts');
      const manifests = await readManifests([...new Set(filename)].map(sourceOf), namespace, contextNamespace(command));
      const result = await connect(command)
        .client.call('apply', { query: { dryRun }, body: { items: manifests.map(({ manifest }) => manifest) } })
        .catch((error: unknown) => Promise.reject(locateRefusal(error, manifests)));

      for (const { resource, warnings } of result.items) {
        for (const warning of warnings) note(`warning: ${label(referenceTo(resource))}: ${warning}`);
      }
      await (output ? printData(result, output) : print(result.items.flatMap((item) => outcomeLines(item, dryRun))));
    });
}

function sourceOf(file: string): Source {
  return file === '-' ? { file: 'stdin', open: () => process.stdin } : { file, open: () => createReadStream(file) };
}

function outcomeLines({ outcome, resource }: Applied, dryRun: boolean): string[] {
  const line = `${label(referenceTo(resource))} ${outcome}`;
  return dryRun ? [`${line} (dry run)`, ...indent(viewOf(resource.kind).preview?.(resource) ?? [])] : [line];
}
