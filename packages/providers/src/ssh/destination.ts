import { isIPv6 } from 'node:net';
import { MusterError, withPort } from '@muster/model';

/** A machine as a user names it. The host may be an alias from the SSH config. */
export interface Destination {
  readonly host: string;
  readonly user?: string | undefined;
  readonly port?: number | undefined;
}

// These reach a ProxyCommand's shell, so they can hold nothing that it would act on.
const USER = /^\w[-\w.@]*$/;
const HOST = /^\w[-\w.]*$/;

/** `[user@]host[:port]`, with an IPv6 address in brackets if it has a port. */
export function parseDestination(text: string): Destination {
  const [, user, place = ''] = /^(?:ssh:\/\/)?(?:(.*)@)?(.*)$/s.exec(text) ?? [];
  const [, bracketed, bare, port] = isIPv6(place) ? [] : (/^(?:\[(.*)\]|([^:]*))(?::(.*))?$/s.exec(place) ?? []);
  const host = bracketed ?? bare ?? place;
  const isHost = (isIPv6(host) && /^[-\w:.%]+$/.test(host)) || (bracketed === undefined && HOST.test(host));
  if (!isHost || !USER.test(user ?? 'root') || text.length > 320)
    throw new MusterError('invalid', `"${text}" is not a host; write it as [USER@]HOST[:PORT]`);
  return { host, user, port: port === undefined ? undefined : parsePort(port, text) };
}

export function parsePort(port: string, where: string): number {
  if (/^\d{1,5}$/.test(port) && Number(port) >= 1 && Number(port) <= 65_535) return Number(port);
  throw new MusterError('invalid', `the port of "${where}" must be a number from 1 to 65535`);
}

export function formatDestination({ host, user, port }: Destination): string {
  const place = port === undefined ? host : withPort(host, port);
  return user === undefined ? place : `${user}@${place}`;
}
