import type { Resource } from '@muster/model';

export const byName = new Intl.Collator('en', { numeric: true }).compare;

export function newerFirst(a: Resource, b: Resource): number {
  return b.metadata.createdAt.localeCompare(a.metadata.createdAt);
}

const numbers = new Intl.NumberFormat('en', { maximumFractionDigits: 2 });

export function number(amount: number): string {
  return numbers.format(amount);
}

/** `1 host`, `10,000 hosts`. */
export function counted(amount: number, noun: string): string {
  return `${number(amount)} ${noun}${amount === 1 ? '' : 's'}`;
}

export function percent(share: number): string {
  return `${number(Math.floor(share * 1000) / 10)}%`;
}

/** `0-3, 6`. */
export function ranges(ids: readonly number[]): string {
  const runs: [number, number][] = [];
  for (const id of ids.toSorted((a, b) => a - b)) {
    const last = runs.at(-1);
    if (last?.[1] === id - 1) last[1] = id;
    else runs.push([id, id]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first}–${last}`)).join(', ');
}

export function qualified({ namespace = 'default', name }: { namespace?: string | undefined; name: string }): string {
  return namespace === 'default' ? name : `${namespace}/${name}`;
}

/** Whether each word of the search is somewhere in the text. A label must match whole, so `rack=r1` is not `rack=r12`. */
export function matches(search: string, text: string): boolean {
  const lowered = ` ${text.toLowerCase()} `;
  return search
    .toLowerCase()
    .split(' ')
    .every((word) => lowered.includes(/=./.test(word) ? ` ${word} ` : word));
}

export function sentence(text: string): string {
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}${text.endsWith('.') ? '' : '.'}`;
}
