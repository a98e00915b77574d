import { readdirSync, readFileSync, readlinkSync } from 'node:fs';

// Entries of /sys, /dev and /proc come and go while they are read, so each of these takes a failure for absence.

export function textOf(path: string): string | null {
  try {
    return readFileSync(path, 'utf8').trim();
  } catch {
    return null;
  }
}

export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

export function targetOf(link: string): string | null {
  try {
    return readlinkSync(link);
  } catch {
    return null;
  }
}
