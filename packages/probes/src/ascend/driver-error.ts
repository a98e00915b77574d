const MEANINGS: Record<string, string> = {
  '-8002': 'no permission',
  '-8005': 'internal error; look for a missing driver, unreadable device nodes or a pending reboot',
  '-8006': 'a chip did not answer in time',
  '-8007': 'bad device id',
  '-8008': 'no such device',
  '-8012': 'a chip is not ready; its card may have dropped',
  '-8013': 'the call is not available in a container',
  '-8020': 'the device is busy, typically held by another container',
  '-8255': 'this model of chip does not have the call',
};

/** Explains the `ret is -NNNN` that npu-smi prints when the management library fails; null when there is none. */
export function driverErrorIn(output: string): string | null {
  const code = /\bret is (-\d{1,10})/.exec(output)?.[1];
  return code === undefined ? null : meaningOf(code);
}

export function meaningOf(code: string): string {
  return `driver error ${code} (${MEANINGS[code] ?? 'meaning unknown'})`;
}
