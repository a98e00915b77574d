import { fieldsOf } from './details.ts';

/** Asked of the whole card, which every model that has the mode answers. */
export function sharingCall(card: number): string {
  return `info -t device-share -i ${card}`;
}

/** Whether all of a card's `chips` let several containers in. Undefined where the model or the driver has no such mode. */
export function parseSharing(output: string, chips: number): boolean | undefined {
  const states = fieldsOf(output).filter(([key]) => key === 'device-share status');
  if (states.length === 0) return undefined;
  return states.length >= chips && states.every(([, state]) => state === 'True');
}
