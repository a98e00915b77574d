const BYTE_UNITS: Record<string, number> = {
  '': 1,
  k: 1e3,
  m: 1e6,
  g: 1e9,
  t: 1e12,
  ki: 2 ** 10,
  mi: 2 ** 20,
  gi: 2 ** 30,
  ti: 2 ** 40,
};
const DURATION_UNITS_MS: Record<string, number> = { ms: 1, '': 1000, s: 1000, m: 60e3, h: 3600e3, d: 86_400e3 };

/** `512Mi`, `16GiB` or `2G` as bytes; NaN for anything else. */
export function parseBytes(quantity: string | number): number {
  return scale(String(quantity).replace(/b$/i, ''), BYTE_UNITS);
}

/** `2`, `0.5` or `500m` as thousandths of a core; NaN for anything else. */
export function parseMilliCpu(quantity: string | number): number {
  return scale(String(quantity), { '': 1000, m: 1 });
}

/** `250ms`, `2s`, `5m`, `1h` or `7d` as milliseconds; a bare number is seconds. NaN for anything else. */
export function parseDurationMs(duration: string): number {
  return scale(duration, DURATION_UNITS_MS);
}

function scale(quantity: string, units: Record<string, number>): number {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?) ?([a-z]{0,2})$/.exec(quantity.toLowerCase()) ?? [];
  const scaled = Math.round(Number(amount) * (units[unit] ?? NaN));
  return Number.isSafeInteger(scaled) ? scaled : NaN;
}

export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120e3) return `${Number((ms / 1000).toFixed(1))} s`;
  if (ms < 7200e3) return `${Math.round(ms / 60e3)} min`;
  return ms < 172_800e3 ? `${Math.round(ms / 3600e3)} h` : `${Math.round(ms / 86_400e3)} d`;
}

export function formatBytes(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}

/** `1 host`, `3 hosts`. */
export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}
