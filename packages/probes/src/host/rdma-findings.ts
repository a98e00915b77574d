import type { Finding } from '../findings.ts';
import type { RdmaPorts } from './rdma-ports.ts';

/** Nothing on a host that has never had such a port. */
export async function examineRdma(ports: RdmaPorts): Promise<Finding[]> {
  const conditions = await ports.run();
  const troubles = conditions.map(({ severity, message }): Finding => ({
    status: severity === 'Note' ? 'warning' : 'problem',
    text: message,
  }));
  const others = ports.readings.filter(({ name }) => !conditions.some((each) => each.name === `rdma/${name}`));
  const sound = others.map(({ name, isUp, state, rateGbps }): Finding => {
    const rate = rateGbps === null ? '' : ` at ${rateGbps} Gb/s`;
    return { status: 'ok', text: `port ${name} ${isUp ? `is up${rate}` : `is taken to be unused (${state})`}` };
  });
  return [...troubles, ...sound];
}
