import { isIP } from 'node:net';
import { type HostCondition, hostFactsSchema, type Logger, MusterError, workerId } from '@muster/model';
import type { HostCheck } from '@muster/probes';
import type { Metadata } from './metadata.ts';

/** By their keys in `tpu-env`. With them, a job may tell libtpu to skip the metadata server. */
const TPU_VARIABLES = {
  ACCELERATOR_TYPE: 'TPU_ACCELERATOR_TYPE',
  NODE_ID: 'TPU_NAME',
  CHIPS_PER_HOST_BOUNDS: 'TPU_CHIPS_PER_HOST_BOUNDS',
  HOST_BOUNDS: 'TPU_HOST_BOUNDS',
  TOPOLOGY: 'TPU_TOPOLOGY',
  WRAP: 'TPU_TOPOLOGY_WRAP',
  ALT: 'TPU_TOPOLOGY_ALT',
  ENABLE_ICI_RESILIENCY: 'ENABLE_ICI_RESILIENCY',
} as const;

export interface GcpWorker {
  readonly name: string;
  readonly address: string | undefined;
  readonly tpuEnv: Record<string, string>;
}

/** The hardware fixes a worker's index. A plain VM has none of these keys, and is worker 0. */
export async function identifyWorker(metadata: Metadata, slice: string): Promise<GcpWorker> {
  const keys = ['agent-worker-number', 'worker-network-endpoints', 'tpu-env'];
  const [index = '0', endpoints = '', tpuEnv = ''] = await Promise.all(
    keys.map((key) => metadata.read(`instance/attributes/${key}`)),
  );
  if (!/^\d{1,5}$/.test(index))
    throw new MusterError(
      'invalid',
      `the metadata server's agent-worker-number is not a number: ${index.slice(0, 40)}`,
    );
  const lines = [...tpuEnv.matchAll(/^(\w+): *(['"]?)([^'"\r\n]{0,256})\2\r?$/gm)];
  const values = new Map(lines.map(([, key, , value]) => [key, value]));
  const variables = Object.entries(TPU_VARIABLES).flatMap(([key, variable]) => {
    const value = values.get(key) || values.get(variable);
    return value ? [[variable, value] as const] : [];
  });
  return {
    name: workerId(slice, Number(index)),
    address: addressIn(endpoints.split(',')[Number(index)]?.trim() ?? ''),
    tpuEnv: Object.fromEntries(variables),
  };
}

/** An endpoint is `name:id:address`, or on newer machines a host name alone. */
function addressIn(endpoint: string): string | undefined {
  const [name, , ...rest] = endpoint.split(':');
  const address = isIP(endpoint) ? endpoint : rest.length > 0 ? rest.join(':') : name;
  return address === 'unknown' ? undefined : hostFactsSchema.shape.address.safeParse(address).data;
}

type Notice = Pick<HostCondition, 'severity' | 'message'> | undefined;

const NOTICES: Record<string, { key: string; read(value: string): Notice }> = {
  preemption: {
    key: 'instance/preempted',
    read: (value) =>
      value === 'TRUE' ? { severity: 'Failed', message: 'Google is taking the machine back' } : undefined,
  },
  maintenance: {
    key: 'instance/maintenance-event',
    read(value) {
      if (value === 'NONE' || value === '') return undefined;
      const severity = value === 'MIGRATE_ON_HOST_MAINTENANCE' ? 'Note' : 'Failed';
      return { severity, message: `Google has announced ${value.slice(0, 100)}` };
    },
  },
};

/** Google's warnings that the machine is about to go, as conditions of the host. */
export class GcpNotices implements HostCheck {
  readonly name = 'gcp';
  readonly #conditions = new Map<string, HostCondition>();

  run(): Promise<HostCondition[]> {
    return Promise.resolve([...this.#conditions.values()]);
  }

  /** Runs until `signal` is aborted. */
  async follow(metadata: Metadata, options: { logger: Logger; onChange(): void; signal?: AbortSignal }): Promise<void> {
    const watches = Object.entries(NOTICES).map(async ([name, kind]) => {
      for await (const value of metadata.watch(kind.key, options.signal)) {
        const notice = kind.read(value);
        if (notice) options.logger.warn({ notice: name }, notice.message);
        if (notice) this.#conditions.set(name, { name, ...notice });
        else this.#conditions.delete(name);
        options.onChange();
      }
    });
    await Promise.allSettled(watches);
  }
}
