import { count, type Logger, quorumOf, type Witness, withPort } from '@muster/model';
import type { Finding } from '@muster/probes';
import { savedSecret } from '../host-credential.ts';
import { leaseStoreIn } from '../lease/lease-store.ts';
import { PeerTls } from '../lease/peer-tls.ts';

/** Asks each of this host's witnesses as the agent would in an outage of the coordinator. */
export async function examineWitnesses(dataDir: string | undefined, logger: Logger): Promise<Finding[]> {
  const term = dataDir === undefined ? undefined : leaseStoreIn(dataDir, logger).load()?.term;
  const secret = dataDir !== undefined && term ? savedSecret(dataDir) : undefined;
  if (!term || secret === undefined) return [];
  if (term.witnesses.length === 0) return [{ status: 'ok', text: 'none, as no other host can be one' }];

  const tls = new PeerTls(secret);
  const vouches = (witness: Witness): Promise<boolean> =>
    new Promise((resolve) => tls.ask(witness, { term: term.id, trial: true }, (answer) => resolve(!!answer?.leaseMs)));
  const witnesses = term.witnesses.filter((witness) => witness !== null);
  const answers = await Promise.all(witnesses.map(vouches));
  const findings = witnesses.map(({ host, address, port }, at): Finding => {
    const where = `${host} at ${withPort(address, port)}`;
    return answers[at] ? { status: 'ok', text: where } : { status: 'warning', text: `${where} does not answer` };
  });
  const needed = quorumOf(term.witnesses.length);
  if (answers.filter(Boolean).length >= needed) return findings;
  const text = `${count(needed, 'host')} must answer, or an outage of the coordinator freezes the pods here; open the peer port between hosts`;
  return [...findings, { status: 'problem', text }];
}
