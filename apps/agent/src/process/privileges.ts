// What /proc says of a process's privileges.

/** From its `status`. */
export function capabilitiesIn(status: string | null, set: 'CapEff' | 'CapBnd'): bigint {
  return BigInt(`0x${new RegExp(String.raw`^${set}:\s*([\da-f]+)$`, 'm').exec(status ?? '')?.[1] ?? 0}`);
}

/** From its `uid_map`, which a kernel without user namespaces lacks. */
export function hasHostUsers(uidMap: string | null): boolean {
  return uidMap === null || /^\s*0\s+0\s+4294967295\s*$/.test(uidMap);
}
