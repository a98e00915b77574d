import { AGENT_BINARIES_PATH, shellQuote } from '@muster/model';
import type { WorkerConfig } from './slices/provider.ts';
import body from './startup.sh';

/** The same for every worker of a slice: each learns its index from the metadata server. */
export function startupScript(
  worker: WorkerConfig,
  place: { sliceId: string; region: string; metadataUrl: string },
): string {
  const settings = {
    coordinator: worker.coordinatorUrl,
    binaries_url: worker.coordinatorUrl.replace(/\/$/, '') + AGENT_BINARIES_PATH,
    ca_certificate: worker.caCertificate,
    join_token: worker.joinToken,
    sum_x64: worker.agentSums.x64,
    sum_arm64: worker.agentSums.arm64,
    image: worker.image,
    data_dir: worker.dataDir,
    slice: place.sliceId,
    region: place.region,
    metadata_url: place.metadataUrl,
  };
  const lines = Object.entries(settings).map(([name, value]) => `${name}=${shellQuote(value ?? '')}`);
  return ['#!/bin/sh', ...lines, body].join('\n');
}
