import { check, type Claim, count, nameSchema } from '@muster/model';
import { InvalidArgumentError } from 'commander';
import { parseVariable, timeoutOption, ttlOption, wholeNumberFrom } from '../arguments.ts';
import { acquire } from '../claim/acquire.ts';
import type { ClaimRequest } from '../claim/manifest.ts';
import type { CliCommand } from '../cli-command.ts';
import { interruptible } from '../interruptible.ts';
import { type DataFormat, indent, print } from '../output.ts';
import { claimView, expiry } from '../views/claim.ts';
import { label, referenceTo } from '../views/index.ts';
import { endpointColumns } from '../views/pod.ts';
import { tableOf } from '../views/view.ts';

interface ClaimOptions extends Pick<ClaimRequest, 'name' | 'replicas' | 'env'> {
  wait?: boolean;
  timeout: number;
  ttl?: number;
  output?: DataFormat | 'name';
}

export function addClaim(program: CliCommand): void {
  program
    .command('claim')
    .description('take running pods from a pool')
    .argument('<pool>', 'the pool to take them from', parseName)
    .option('--replicas <number>', 'how many pods (default: 1)', wholeNumberFrom(1))
    .option('--wait', 'return once all are ready; a timeout or Ctrl-C deletes a new claim')
    .addOption(timeoutOption().implies({ wait: true }))
    .addOption(ttlOption())
    .option('--name <name>', 'the claim to create or update (default: POOL-<random>)', parseName)
    .option('--env <name=value>', 'a variable for a preload pod; may be repeated', parseVariable)
    .outputOption('name')
    .connectedAction(async ({ client, namespace, show }, pool: string, options: ClaimOptions) => {
      const { wait, timeout, ttl, output, ...asked } = options;
      const claim = await interruptible((signal) =>
        acquire(client, { ...asked, pool, namespace, ttlMs: ttl }, { timeoutMs: wait ? timeout : undefined, signal }),
      );
      await (output === 'name' ? print([claim.metadata.name]) : show(claim, claimLines(claim)));
    });

  program
    .command('renew')
    .description('give a claim a new time to live')
    .argument('<claim>')
    .addOption(ttlOption().makeOptionMandatory())
    .connectedAction(async ({ client, namespace }, name: string, { ttl }: { ttl: number }) => {
      const claim = await client.call('renewClaim', { params: { namespace, name }, body: { ttlSeconds: ttl / 1000 } });
      await print([`${label(referenceTo(claim))} renewed until ${claim.spec.expireTime}`]);
    });

  program
    .command('release')
    .description("give a claim's pods back to their pool")
    .argument('<claim>')
    .argument('[pods...]', 'only these; with none, all of them, which deletes the claim')
    .connectedAction(async ({ client, namespace }, name: string, given: string[]) => {
      const pods = [...new Set(given)];
      if (pods.length === 0) {
        return print([`${label(referenceTo(await client.delete('Claim', name, { namespace })))} released`]);
      }
      const claim = await client.call('releasePods', { params: { namespace, name }, body: { pods } });
      const outcome = `gave back ${count(pods.length, 'pod')} and holds ${claim.status.pods.length}`;
      return print([`${label(referenceTo(claim))} ${outcome}`]);
    });

  program
    .command('evict')
    .description("replace a pool's pod as soon as no claim holds it")
    .argument('<pod>')
    .connectedAction(async ({ client, namespace }, name: string) => {
      const pod = await client.call('evictPod', { params: { namespace, name } });
      const { claim } = pod.spec;
      const outcome = claim === null ? 'evicted' : `will be evicted once claim ${claim} gives it back`;
      await print([`${label(referenceTo(pod))} ${outcome}`]);
    });
}

function parseName(text: string): string {
  if (text === '*') throw new InvalidArgumentError('Choosing automatically is not supported; give a name.');
  const result = check(nameSchema, text);
  if (result.ok) return text;
  throw new InvalidArgumentError(`A name ${result.problems.map(({ message }) => message).join(' and ')}.`);
}

function claimLines(claim: Claim): string[] {
  return [
    `${label(referenceTo(claim))} ${claimView.summary(claim)}`,
    ...indent(tableOf(endpointColumns, claim.status.pods)),
    ...indent(claim.spec.expireTime === undefined ? [] : [`expires ${expiry(claim)}`]),
  ];
}
