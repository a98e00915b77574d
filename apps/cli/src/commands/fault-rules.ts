import {
  API_VERSION,
  count,
  HEALTH_POLICY_NAME,
  healthPolicySpecSchema,
  mergeRules,
  parse,
  type PolicyRules,
  vendorRulesSchema,
} from '@muster/model';
import type { Command } from 'commander';
import { connect } from '../connect.ts';
import { print } from '../output.ts';

export function addFaultRules(fault: Command): void {
  fault
    .command('load')
    .description("add Ascend's faultCode.json or faultCustomization.json to the health policy, as overrides")
    .argument('<file...>')
    .action(async (files: string[], _options: unknown, command: Command) => {
      const loaded = await Promise.all(files.map(readRules));
      const { client } = connect(command);
      const [policy] = await client.list('HealthPolicy');
      const spec = policy?.spec ?? healthPolicySpecSchema.parse({});
      await client.put({
        apiVersion: API_VERSION,
        kind: 'HealthPolicy',
        metadata: { name: HEALTH_POLICY_NAME, labels: policy?.metadata.labels },
        spec: { ...spec, ...loaded.reduce(mergeRules, spec) },
      });
      await print(
        loaded.map(
          ({ codes, frequency, duration }, at) =>
            `${files[at]}: loaded ${count(Object.keys(codes).length, 'code')} and ${count(frequency.length + duration.length, 'rule')}`,
        ),
      );
    });
}

async function readRules(file: string): Promise<PolicyRules> {
  const { readFileAs } = await import('../read-text.ts');
  return readFileAs(file, (text) => parse(vendorRulesSchema, JSON.parse(text)));
}
