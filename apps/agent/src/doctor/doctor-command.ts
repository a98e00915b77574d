import { type ChipReading, escapeForTerminal, messageOf } from '@muster/model';
import type { Finding } from '@muster/probes';
import { hostProbe, surroundingsOf, vendorOf } from '../host-probe.ts';
import { WARNINGS_TO_STDERR } from '../probe-command.ts';
import { readOnce } from '../read-once.ts';
import { DOCTOR_CHECKS, type DoctorCheck, type DoctorFlags, type Patient } from './checks.ts';

/** Says what the agent would find on this host, and what is missing. Exits 1 if there is a problem. */
export async function doctorCommand(flags: DoctorFlags): Promise<void> {
  const surroundings = surroundingsOf(flags, WARNINGS_TO_STDERR);
  const probe = hostProbe(flags, surroundings);
  let reading: Promise<ChipReading[]> | undefined;
  const readChips: Patient['readChips'] = async () => probe && (reading ??= readOnce(probe, flags.probeTimeout));
  const patient: Patient = { flags, surroundings, vendor: vendorOf(flags), readChips };

  const findings: (Finding & { check: string })[] = [];
  const width = Math.max(...DOCTOR_CHECKS.map(({ name }) => name.length));
  for (const check of DOCTOR_CHECKS) {
    for (const { status, text } of await findingsOf(check, patient)) {
      findings.push({ check: check.name, status, text });
      if (!flags.json) console.log(`${status.padEnd(7)}  ${check.name.padEnd(width)}  ${text}`);
    }
  }
  if (flags.json) console.log(escapeForTerminal(JSON.stringify({ findings }, null, 2)));
  const problems = findings.filter(({ status }) => status === 'problem').length;
  if (problems > 0) throw new Error(`found ${problems} ${problems === 1 ? 'problem' : 'problems'}`);
}

async function findingsOf(check: DoctorCheck, patient: Patient): Promise<Finding[]> {
  try {
    return await check.examine(patient);
  } catch (error) {
    return [{ status: 'problem', text: messageOf(error) }];
  }
}
