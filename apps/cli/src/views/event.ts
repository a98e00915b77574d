import type { FleetEvent } from '@muster/model';
import { type Columns, subjectPath, tableOf } from './view.ts';

const columns: Columns<FleetEvent> = {
  TIME: ({ at }) => at.replace(/\.\d+/, ''),
  SUBJECT: subjectPath,
  TYPE: ({ type, warning }) => (warning ? `${type} (!)` : type),
  MESSAGE: ({ message }) => message,
};

export function eventTable(events: FleetEvent[]): string[] {
  return tableOf(columns, events);
}
