// Parsers for the values of flags. Commander puts the flag's name before their messages.
import { check, KIB, type Labels, labelsSchema, MIB, parseBytes, parseDurationMs, parseMilliCpu } from '@muster/model';
import { InvalidArgumentError, Option } from 'commander';
import type * as z from 'zod';

export function schemaFlag<T>(schema: z.ZodType<T>): (value: unknown) => T {
  return (value) => {
    const result = check(schema, value);
    if (result.ok) return result.value;
    throw new InvalidArgumentError(result.problems.map(({ message }) => message).join('; '));
  };
}

export function durationMsFlag(text: string): number {
  return atLeast(parseDurationMs(text), 1, 'must be a duration above zero, such as 500ms or 2s');
}

export function milliCpuFlag(text: string): number {
  return atLeast(parseMilliCpu(text), 1, 'must be cores, such as 64, 0.5 or 500m');
}

export function memoryMiBFlag(text: string): number {
  return Math.floor(atLeast(parseBytes(text), MIB, 'must be at least 1Mi, with a unit, such as 512Gi') / MIB);
}

export function logBytesFlag(text: string): number {
  return atLeast(parseBytes(text), 16 * KIB, 'must be at least 16Ki, with a unit, such as 16Mi');
}

export function labelFlag(text: string, earlier: Labels = {}): Labels {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError('must be name=value, such as rack=r12');
  return schemaFlag(labelsSchema)({ ...earlier, [name]: value });
}

export function cgroupFlag(text: string): string {
  if (/^(\/[\w@-][\w@.:-]*)+$/.test(text)) return text;
  throw new InvalidArgumentError('must be a path as in /proc/self/cgroup, such as /system.slice/muster-pods.service');
}

function atLeast(amount: number, least: number, advice: string): number {
  if (Number.isSafeInteger(amount) && amount >= least) return amount;
  throw new InvalidArgumentError(advice);
}

/** Help shows the default as it would be typed. */
export function withDefault(option: Option, parse: (text: string) => number, text: string): Option {
  return option.argParser(parse).default(parse(text), text);
}

export function durationOption(flags: string, description: string, text: string): Option {
  return withDefault(new Option(flags, description), durationMsFlag, text);
}
