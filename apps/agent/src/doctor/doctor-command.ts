import { type ChipReading, count, escapeForTerminal, messageOf } from '@muster/model';
import { type Finding, Recorder } from '@muster/probes';
import { plain } from '@muster/service';
import { hostProbe, probeContextOf, vendorOf } from '../host-probe.ts';
import { installedPodFlags } from '../install-command.ts';
import { WARNINGS_TO_STDERR } from '../probe-command.ts';
import { readOnce } from '../read-once.ts';
import { saveCapture } from './capture.ts';
import { DOCTOR_CHECKS, type DoctorFlags, type DoctorContext } from './checks.ts';

/** Says what the agent would find on this host, and what is missing. Exits 1 if there is a problem. */
export async function doctorCommand(flags: DoctorFlags): Promise<void> {
  const direct = probeContextOf(flags, WARNINGS_TO_STDERR);
  const recorder = new Recorder(direct.machine);
  const context = flags.capture === undefined ? direct : { ...direct, machine: recorder };
  const probe = hostProbe(flags, context);
  let reading: Promise<ChipReading[]> | undefined;
  const readChips: DoctorContext['readChips'] = async () => probe && (reading ??= readOnce(probe, flags.probeTimeout));
  const host: DoctorContext = {
    flags: { ...installedPodFlags(), ...flags },
    context,
    vendor: vendorOf(flags, context),
    readChips,
  };

  const findings: (Finding & { check: string })[] = [];
  const width = Math.max(...Object.keys(DOCTOR_CHECKS).map((name) => name.length));
  for (const [check, examine] of Object.entries(DOCTOR_CHECKS)) {
    const found = await Promise.resolve(host)
      .then(examine)
      .catch((error: unknown): Finding[] => [{ status: 'problem', text: messageOf(error) }]);
    for (const { status, text } of found) {
      findings.push({ check, status, text });
      if (!flags.json)
        console.log(`${status.padEnd(7)}  ${check.padEnd(width)}  ${text.split('\n').map(plain).join('\n')}`);
    }
  }
  if (flags.json) console.log(escapeForTerminal(JSON.stringify({ findings }, null, 2)));
  if (flags.capture !== undefined) {
    await saveCapture(flags.capture, recorder, host);
    console.error(`Saved ${flags.capture}, with addresses and serial numbers replaced. Read it before you send it.`);
  }
  const problems = findings.filter(({ status }) => status === 'problem').length;
  if (problems > 0) throw new Error(`found ${count(problems, 'problem')}`);
}
