// An entry of its own, as only a few commands need it.
export { type Destination, formatDestination, parseDestination, parsePort } from './destination.ts';
export { type DialerOptions, SshDialer } from './dialer.ts';
export type { CommandResult } from './openssh.ts';
export type { RunOptions, SshSession } from './session.ts';
export type { SshOverrides, SshTarget } from './ssh-config.ts';
