// What `muster-agent doctor` says about each vendor's tools, beyond a reading.
import { closeSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { chipKeyOf, type ChipReading, messageOf } from '@muster/model';
import { reviewKernelLog } from './capture/review.ts';
import { runDcmiWatcher } from './dcmi/supervise.ts';
import { openKernelLog } from './host/kmsg.ts';
import type { ProbeContext } from './probe.ts';
import { TpuDevices } from './tpu/devices.ts';
import { findHolders } from './tpu/holders.ts';
import { TPU_LOCKFILE } from './tpu/probe.ts';

export interface Finding {
  /** With a `warning` the agent works, less well. With a `problem` the host, or some of it, takes no work. */
  status: 'ok' | 'warning' | 'problem';
  text: string;
}

export async function examineDcmi(context: ProbeContext, command: string[]): Promise<Finding[]> {
  const subscribed = new AbortController();
  const listener = { onChips: () => subscribed.abort(), onFault() {} };
  const { reason } = await runDcmiWatcher(context, command, listener, subscribed.signal);
  if (subscribed.signal.aborted) return [{ status: 'ok', text: 'faults arrive as events' }];
  return [{ status: 'warning', text: `faults are found by polling alone: ${reason}` }];
}

export async function examineTpus({ machine, root }: ProbeContext): Promise<Finding[]> {
  const devices = new TpuDevices(machine);
  const losses = devices.scan().flatMap((chip) => devices.lossOf(chip) ?? []);
  const findings = losses.map((text): Finding => ({ status: 'problem', text }));
  const { holders, complete } = await findHolders(root, new Set([TPU_LOCKFILE]));
  if (!complete) {
    findings.push({ status: 'warning', text: "only root can see whether another user's process holds a chip" });
  } else if (holders.length === 0 && existsSync(join(root, TPU_LOCKFILE))) {
    findings.push({ status: 'warning', text: `${TPU_LOCKFILE} is left over; a running agent removes it` });
  }
  return findings.length > 0 ? findings : [{ status: 'ok', text: 'every chip has its device node' }];
}

/** What the log shows may have been seen to since, so it is only a warning. */
export async function examineKernelLog(context: ProbeContext, chips: ChipReading[]): Promise<Finding[]> {
  try {
    closeSync(openKernelLog(context.root));
  } catch (error) {
    return [
      { status: 'warning', text: `Xid and disk errors go unseen without root or CAP_SYSLOG: ${messageOf(error)}` },
    ];
  }
  const { events, conditions } = await reviewKernelLog(context, chips);
  const ofChips = chips.flatMap((chip) => {
    const codes = new Set(events.filter((event) => chipKeyOf(event) === chipKeyOf(chip)).map(({ code }) => code));
    return codes.size > 0 ? `chip ${chip.logicId} had ${[...codes].join(', ')}` : [];
  });
  const ofHost = conditions.flatMap(({ severity, message }) => (severity === 'Note' ? [] : message));
  const past = [...ofChips, ...ofHost].map((text): Finding => ({ status: 'warning', text: `since boot: ${text}` }));
  return past.length > 0 ? past : [{ status: 'ok', text: 'readable' }];
}
