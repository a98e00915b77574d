import type { AgentMessage, CoordinatorMessage } from '@muster/model';

/** Reaches the coordinator as this host, joining first where that is needed. */
export interface Transport {
  /** Makes one attempt. No event fires before it returns, and it need not time out or retry. */
  dial(events: LinkEvents): Link;
}

export interface LinkEvents {
  /** `localAddress` is this host's end of the connection, and `remoteAddress` the coordinator's. */
  opened(localAddress: string, remoteAddress?: string): void;
  received(message: CoordinatorMessage): void;
  /** The attempt failed or the connection ended. `isDown`: the coordinator's machine answered that nothing listens. */
  closed(reason: string, isDown?: boolean): void;
}

export interface Link {
  /** Called only after `opened`. Messages arrive in order until the connection breaks. */
  send(message: AgentMessage): void;
  /** Drops the connection without waiting for the other side. Later events are ignored. */
  close(): void;
}
