import {
  API_VERSION,
  count,
  drillSchema,
  HEALTH_POLICY_NAME,
  healthPolicySpecSchema,
  type Host,
  type Labels,
  mergeRules,
  parse,
  type PolicyRules,
  releaseRequestSchema,
  vendorRulesSchema,
} from '@muster/model';
import { wholeNumberFrom } from '../arguments.ts';
import type { CliCommand, Session } from '../cli-command.ts';
import { type DataFormat, print } from '../output.ts';
import { findingColumns, findingsOf } from '../views/findings.ts';
import { hostView } from '../views/host.ts';
import { label, referenceTo } from '../views/index.ts';
import { tableOf } from '../views/view.ts';
import { hostLine, targeted } from './cordon.ts';

export function addFault(program: CliCommand): void {
  const fault = program.command('fault').description('run drills, release chips and hosts, and load fault tables');

  fault
    .command('inject')
    .description('start a drill, which is handled as a real fault with that code would be, but never escalates')
    .argument('<host>')
    .requiredOption('--chip <id>', 'the chip to fail', wholeNumberFrom(0))
    .requiredOption('--code <code>', 'the fault code, such as 80E01801 or XID79')
    .action(async (name: string, options: { chip: number; code: string }, command: CliCommand) => {
      const body = parse(drillSchema, options);
      const host = await command.connect().client.call('injectFault', { params: { name }, body });
      const level = host.status.chips.find(({ id }) => id === body.chip)?.level;
      await report(`drill started on chip ${body.chip}, which is now at level ${level}`, host);
    });

  fault
    .command('clear')
    .description("end a host's drills")
    .argument('<host>')
    .option('--chip <id>', "only this chip's", wholeNumberFrom(0))
    .option('--code <code>', 'has no effect, as a chip has one drill; it lets the line that began it end it')
    .connectedAction(async ({ client }, name: string, { chip }: { chip?: number }) => {
      const host = await client.call('clearFaults', { params: { name }, query: { chip } });
      await report(chip === undefined ? 'drills cleared' : `drill cleared on chip ${chip}`, host);
    });

  targeted(
    fault,
    'release',
    "lift hosts' quarantines, lasting conditions and chips' latches, once a person has seen to them",
  )
    .option('--all', 'every host')
    .option('--code <code>', 'only what this fault code has left; on every host, unless some are named')
    .connectedAction(release);

  addFaultRules(fault);
}

interface ReleaseOptions {
  selector?: Labels;
  chip?: number;
  all?: boolean;
  code?: string;
  dryRun?: boolean;
  output?: DataFormat;
}

async function release({ client, show }: Session, hosts: string[], options: ReleaseOptions): Promise<void> {
  const { selector, chip, all, code, dryRun, output } = options;
  const body = parse(releaseRequestSchema, { hosts, selector, chip, all, code });
  const [name, ...others] = hosts;
  // Of one host there is room to say what is still wrong.
  if (name !== undefined && others.length === 0 && !(code ?? dryRun ?? output)) {
    const host = await client.call('releaseHost', { params: { name }, query: { chip } });
    return report(chip === undefined ? 'released' : `chip ${chip} released`, host);
  }
  const result = await client.call('releaseHosts', { query: { dryRun }, body });
  const lines = result.hosts.map((each) => hostLine(each, 'released', options));
  await show(result, lines, 'nothing to release');
}

function report(outcome: string, host: Host): Promise<void> {
  return print([`${label(referenceTo(host))} ${outcome}`, `  ${hostView.summary(host)}`]);
}

export function addFaults(program: CliCommand): void {
  program
    .command('faults')
    .description('list what is wrong with chips and hosts, and what has been taken out of use')
    .argument('[host]')
    .option('--history', "include each chip's latest faults that have cleared")
    .outputOption()
    .connectedAction(async ({ client, show }, name: string | undefined, options: { history?: boolean }) => {
      const hosts = name === undefined ? await client.list('Host') : [await client.get('Host', name)];
      const items = hosts.flatMap(findingsOf).filter(({ clearedAt }) => options.history || clearedAt === null);
      await show({ items }, tableOf(findingColumns, items), 'no faults');
    });
}

function addFaultRules(fault: CliCommand): void {
  fault
    .command('load')
    .description("add Ascend's faultCode.json or faultCustomization.json to the health policy, as overrides")
    .argument('<file...>')
    .action(async (files: string[], _options: unknown, command: CliCommand) => {
      const parseRules = (text: string): PolicyRules => parse(vendorRulesSchema, JSON.parse(text));
      const { readFileAs } = await import('../read-text.ts');
      const loaded = await Promise.all(files.map((file) => readFileAs(file, parseRules)));
      const { client } = command.connect();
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
