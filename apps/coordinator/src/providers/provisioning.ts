import type { Engine } from '@muster/engine';
import { type Clock, count, isLoopback, MusterError, type ProviderSettings } from '@muster/model';
import { GcpProvider, ManualProvider } from '@muster/providers';
import type { Provisioning, WorkerConfig } from '@muster/providers/slices';
import type { AgentBinaries } from './agent-binaries.ts';

/** How a new machine finds and trusts the coordinator. Known only once that listens. */
export interface Invitation extends Pick<WorkerConfig, 'coordinatorUrl' | 'caCertificate'> {
  joinTokenOf: (sliceId: string) => string;
}

export function provisioningOf(
  { gcp, labelPrefix, inventorySeconds }: ProviderSettings,
  parts: { clock: Clock; binaries: AgentBinaries; invitation: Promise<Invitation>; engineOf: () => Engine },
): Provisioning {
  const { clock, binaries, invitation, engineOf } = parts;
  const isLocal = (url: string): boolean => isLoopback(new URL(url).hostname);
  return {
    providers: {
      manual: new ManualProvider({ engineOf, labelPrefix }),
      ...(gcp && { gcp: new GcpProvider({ settings: gcp, labelPrefix, clock, random: Math.random }) }),
    },
    inventoryMs: inventorySeconds * 1000,
    async workerConfigOf({ id, template: { image } }) {
      const { coordinatorUrl, caCertificate, joinTokenOf } = await invitation;
      // Found out now, and not after paying for a boot.
      if (gcp && isLocal(coordinatorUrl) && !isLocal(gcp.endpoints.tpu)) {
        throw new MusterError('invalid', `no cloud machine can reach ${coordinatorUrl}; set --listen and --advertise`);
      }
      return { coordinatorUrl, caCertificate, joinToken: joinTokenOf(id), agentSums: await binaries.sums(), image };
    },
  };
}

/** Without their provider's settings, slices would be paid for and could never be deleted. */
export function requireProviders({ fleet }: Engine, { providers }: Provisioning): void {
  const stranded = [...fleet.slices.values()].filter(({ provider }) => !providers[provider]);
  const [first] = stranded;
  if (!first) return;
  const example = first.origin ? `${first.id} in project ${first.origin.project}` : first.id;
  throw new MusterError(
    'invalid',
    `the database has ${count(stranded.length, 'slice')} on ${first.provider}, such as ${example}, and the coordinator has no settings for ${first.provider}; ` +
      'give them with --providers FILE, and run "muster teardown" before you remove them',
  );
}
