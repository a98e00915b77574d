import { createHash } from 'node:crypto';
import type { V1ObjectReference } from '@kubernetes/client-node';
import { type EventRecord, timeOf } from '@muster/fleet';

export const MESSAGE_CHARACTERS = 1000;

export type Happening = Pick<EventRecord, 'type' | 'warning' | 'message' | 'at'>;

/** A Kubernetes Event. It is named after `identity`, so a second try makes no second one. */
export function eventObject(
  involvedObject: V1ObjectReference,
  { type, warning, message, at }: Happening,
  identity: string,
): { metadata: { name: string } } & Record<string, unknown> {
  return {
    metadata: { name: `muster.${createHash('sha256').update(identity).digest('hex').slice(0, 24)}` },
    involvedObject,
    type: warning ? 'Warning' : 'Normal',
    reason: type,
    message: message.slice(0, MESSAGE_CHARACTERS),
    source: { component: 'muster' },
    firstTimestamp: timeOf(at),
    lastTimestamp: timeOf(at),
    count: 1,
  };
}
