/** From the unit in a heading to the unit of a reading. */
type Factors = Record<string, number>;

export const WATTS: Factors = { w: 1, mw: 1e-3, kw: 1e3 };
export const CELSIUS: Factors = { c: 1, '°c': 1, '℃': 1 };
export const PERCENT: Factors = { '%': 1 };
export const MEGABYTES: Factors = {
  b: 2 ** -20,
  kb: 2 ** -10,
  kib: 2 ** -10,
  mb: 1,
  mib: 1,
  gb: 2 ** 10,
  gib: 2 ** 10,
};

/** A unit that is not known costs the measurement and not the reading, since no decision rests on it. */
export function measurementOf(value: { text: string; unit: string } | undefined, factors: Factors): number | null {
  const factor = value?.unit ? factors[value.unit] : 1;
  const amount = Number(value?.text || NaN);
  return Number.isFinite(amount) && typeof factor === 'number' ? amount * factor : null;
}
