import type { Transport } from './transport.ts';

/** Where the coordinator's latest mark outlasts the agent. Losing it does no harm, so a write need not be durable. */
export interface MarkStore {
  read(): string | null;
  write(mark: string): void;
}

/** Keeps the marks that arrive, and shows the latest in each hello, from which a coordinator learns of a rollback. */
export function keepingMarks(transport: Transport, store: MarkStore): Transport {
  let mark = store.read();
  return {
    dial(events) {
      let isClosed = false;
      const link = transport.dial({
        ...events,
        received(message) {
          if (message.type !== 'mark') return events.received(message);
          if (!isClosed) store.write((mark = message.mark));
        },
      });
      return {
        send: (message) => link.send(message.type === 'hello' ? { ...message, mark } : message),
        close() {
          isClosed = true;
          link.close();
        },
      };
    },
  };
}
