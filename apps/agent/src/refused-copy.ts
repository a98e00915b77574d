import { type AgentHome, MusterError, PROTOCOL_VERSION as v, VERSION } from '@muster/model';
import type { Transport } from '@muster/supervisor';

const TELL_WITHIN_MS = 5000;

/** Ends an agent whose folder is a copy, before it has touched a pod. The coordinator is told, for the operator's sake. */
export async function refuseCopy(transport: Transport, home: AgentHome): Promise<never> {
  const host = { agentVersion: VERSION, labels: {}, milliCpu: 0, memoryMiB: 0 };
  const chips = { chips: null, error: null, askedAt: null };
  await new Promise<void>((resolve) => {
    const end = (): void => {
      clearTimeout(deadline);
      link.close();
      resolve();
    };
    const deadline = setTimeout(end, TELL_WITHIN_MS);
    const link = transport.dial({
      opened: (address) => link.send({ v, type: 'hello', host: { ...host, address }, home, chips, pods: [] }),
      received: end,
      closed: end,
    });
  });
  throw new MusterError(
    'conflict',
    `${home.path} is a copy of ${home.copyOf}, and has the same credential; delete whichever is not to be used, or give a new host an empty --data-dir`,
  );
}
