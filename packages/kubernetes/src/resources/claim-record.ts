// A claim's record as its object's annotations have it.
import { messageOf, MusterError } from '@muster/model';
import * as z from 'zod';
import type { ClaimFormat, CustomObject } from './dialect.ts';

/** Go writes an empty list as null. */
const listSchema = z.object({ pods: z.array(z.string()).nullable() });

export interface Lists {
  allocated: string[];
  released: string[];
}

/** An absent or empty annotation lists none. Throws if it cannot be read. */
export function podsListedIn({ metadata }: CustomObject, annotation: string): string[] {
  const text = metadata.annotations?.[annotation];
  try {
    return text ? [...new Set(listSchema.parse(JSON.parse(text)).pods)] : [];
  } catch {
    throw new MusterError('invalid', `the annotation ${annotation} is unreadable; it must be like {"pods":["NAME"]}`);
  }
}

/** Text says why they cannot be read. */
export function listsOf(object: CustomObject, format: ClaimFormat): Lists | string {
  try {
    return { allocated: podsListedIn(object, format.allocated), released: podsListedIn(object, format.released) };
  } catch (error) {
    return messageOf(error);
  }
}

/** None when it cannot be read: the pods then stay claimed, and the refusal of the spec says why. */
export function releaseOf(object: CustomObject, format: ClaimFormat): string[] {
  try {
    return format.releaseOf(object);
  } catch {
    return [];
  }
}

export function without(names: readonly string[], others: readonly string[]): string[] {
  const left = new Set(others);
  return names.filter((name) => !left.has(name));
}

export function claimedIn(lists: Lists | string): string[] {
  return typeof lists === 'string' ? [] : without(lists.allocated, lists.released);
}

export function hasHistory(object: CustomObject, format: ClaimFormat): boolean {
  const lists = listsOf(object, format);
  return typeof lists === 'string' || lists.allocated.length > 0;
}
