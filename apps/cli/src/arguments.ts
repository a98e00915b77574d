// Parsers for the command line. Commander names the option and the value in front of each message.
import {
  type Kind,
  kinds,
  kindSchema,
  type Labels,
  nameSchema,
  parseBytes,
  parseDurationMs,
  routes,
} from '@muster/model';
import { Argument, InvalidArgumentError, Option } from 'commander';
import type { DataFormat } from './output.ts';

export const KIND_PLURALS = kindSchema.options.map((kind) => kinds[kind].plural);

export function parseKind(text: string): Kind {
  const word = text.toLowerCase();
  const found = kindSchema.options.find((kind) => word === kind.toLowerCase() || word === kinds[kind].plural);
  if (found === undefined) throw new InvalidArgumentError(`The kinds are ${KIND_PLURALS.join(', ')}.`);
  return found;
}

export function kindArgument(usage: '<kind>' | '[kind]'): Argument {
  return new Argument(usage, KIND_PLURALS.join(', ')).argParser(parseKind);
}

export function outputOption(...formats: (DataFormat | 'name' | 'csv')[]): Option {
  return new Option('-o, --output <format>', 'print data instead of text').choices(formats);
}

export function allNamespacesOption(): Option {
  return new Option('-A, --all-namespaces', 'every namespace');
}

export function timeoutOption(description = 'when to give up', usual = '5m'): Option {
  return new Option('--timeout <duration>', description).argParser(parseDuration).default(parseDuration(usual), usual);
}

export function ttlOption(): Option {
  return new Option('--ttl <duration>', 'delete the claim this long from now').argParser(parseTtl);
}

export function wholeNumberFrom(least: number, most = Infinity): (text: string) => number {
  return (text) => {
    if (/^\d{1,9}$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least}${most === Infinity ? '' : ` to ${most}`}.`);
  };
}

/** For an option that may be repeated. */
export function collect(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

export function parseDuration(text: string): number {
  const durationMs = parseDurationMs(text);
  if (durationMs > 0) return durationMs;
  throw new InvalidArgumentError('Give a duration above zero, such as 500ms, 30s or 5m.');
}

/** Nobody keeps history for minutes, and some write months that way. */
export function parseRetention(text: string): number {
  if (!/\d ?m?$/i.test(text)) return parseDuration(text);
  throw new InvalidArgumentError(
    'Give days, hours or seconds, such as 365d, 12h or 600s; "m" could be months or minutes.',
  );
}

export function parseSize(text: string): number {
  const bytes = parseBytes(text);
  if (bytes > 0) return bytes;
  throw new InvalidArgumentError('Give a size above zero, such as 500Mi or 20Gi.');
}

function parseTtl(text: string): number {
  const ttlMs = parseDuration(text);
  if (routes.renewClaim.body.safeParse({ ttlSeconds: ttlMs / 1000 }).success) return ttlMs;
  throw new InvalidArgumentError('That is too long. A claim with no time to live never expires.');
}

/** Adds one `NAME=VALUE` to those given earlier. */
export function parseVariable(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const at = text.indexOf('=');
  if (at > 0) return { ...earlier, [text.slice(0, at)]: text.slice(at + 1) };
  throw new InvalidArgumentError('Give NAME=VALUE.');
}

export function parseSelector(text: string, earlier: Labels = {}): Labels {
  const pairs = text.split(',').map((pair): [string, string] => {
    const [, name, value] = /^\s*([^=!\s]+)\s*==?(.*)$/.exec(pair) ?? [];
    if (name === undefined || value === undefined) throw new InvalidArgumentError('Give NAME=VALUE, such as rack=3.');
    return [name, value.trim()];
  });
  return { ...earlier, ...Object.fromEntries(pairs) };
}

export function parseListenAddress(text: string): { host: string; port: number } {
  const [, bracketed, bare, port] = /^(?:\[([^\]]+)\]|([^:/\s]+)):(\d+)$/.exec(text) ?? [];
  const host = bracketed ?? bare;
  if (host !== undefined && Number(port) <= 65_535) return { host, port: Number(port) };
  throw new InvalidArgumentError('Give HOST:PORT, such as 127.0.0.1:7420 or [::1]:7420.');
}

export function parseNamespaces(text: string): string[] {
  const names = text.split(',').map((name) => name.trim());
  if (names.every((name) => nameSchema.safeParse(name).success)) return names;
  throw new InvalidArgumentError('Give namespaces joined by commas, such as team-a,team-b.');
}

export type PortRange = { first: number; last: number };

export function parsePortRange(text: string): PortRange {
  const [, first, last] = /^(\d+)-(\d+)$/.exec(text) ?? [];
  if (first === undefined) throw new InvalidArgumentError('Give FIRST-LAST, such as 20000-31999.');
  return { first: Number(first), last: Number(last) };
}
