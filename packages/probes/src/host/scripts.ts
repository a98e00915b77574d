import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { type HostCondition, messageOf } from '@muster/model';
import type { HostCheck } from '../probe.ts';
import { errorOutputOf, isExecutable, runTool } from '../tool.ts';

const SEVERITIES = new Map<number | null, HostCondition['severity']>([
  [1, 'Degraded'],
  [100, 'Failed'],
]);

/** A check for each executable in the folder now, apart from hidden files and editors' backups. */
export function scriptChecks(folder: string): HostCheck[] {
  try {
    return readdirSync(folder)
      .filter((name) => !/^\.|~$/.test(name) && isExecutable(join(folder, name)))
      .sort()
      .map((name) => scriptCheck(`check ${name}`, join(folder, name)));
  } catch (error) {
    return [{ name: 'checks', run: () => Promise.reject(new Error(messageOf(error))) }];
  }
}

function scriptCheck(name: string, path: string): HostCheck {
  return {
    name,
    async run(signal) {
      const result = await runTool(path, [], process.env, signal);
      if (result.failure === null) return [];
      const severity = SEVERITIES.get(result.status);
      if (severity === undefined) throw new Error(`it ${result.failure}: ${errorOutputOf(result)}`);
      const [firstLine] = (result.stdout.trim() || result.stderr.trim()).split(/\r?\n/);
      return [{ name, severity, message: firstLine || `it ${result.failure}` }];
    },
  };
}
