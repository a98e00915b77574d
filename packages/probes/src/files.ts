import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { quietly } from '@muster/model';

// Entries of /sys, /dev and /proc come and go while they are read, so each of these takes a failure for absence.

export function textOf(path: string): string | null {
  return quietly(() => readFileSync(path, 'utf8').trim()) ?? null;
}

export function namesIn(folder: string): string[] {
  return quietly(() => readdirSync(folder)) ?? [];
}

export function targetOf(link: string): string | null {
  return quietly(() => readlinkSync(link)) ?? null;
}
