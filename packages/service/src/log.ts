import { type Logger, MIB } from '@muster/model';
import pino from 'pino';

const BACKLOG_BYTES = 16 * MIB;

function ignore(): void {}

/**
 * JSON lines on standard error, or plain ones when that is a terminal. A full disk or a stalled reader loses lines,
 * and never stops the program. `base` goes into every JSON line.
 */
export function createLog(level: pino.LevelWithSilent, base?: Record<string, string>): Logger {
  const { stderr } = process;
  stderr.off('error', ignore).on('error', ignore);
  const write = (line: string): void => {
    if (stderr.writableLength < BACKLOG_BYTES) stderr.write(stderr.isTTY ? readable(line) : line);
  };
  return pino({ level, base: stderr.isTTY ? undefined : base }, { write });
}

export function readable(line: string): string {
  const { level, time, msg, ...fields } = JSON.parse(line) as { level: number; time: number; msg: string };
  const clock = new Date(time).toTimeString().slice(0, 8);
  const details = Object.entries(fields).map(([name, value]) => ` ${name}=${shown(value)}`);
  const text = `${clock} ${pino.levels.labels[level]?.toUpperCase().padEnd(5)} ${msg}${details.join('')}`;
  // Messages quote what pods printed, which must not steer the terminal.
  return `${text.replaceAll(/[\p{Cc}\p{Bidi_Control}]/gu, ' ')}\n`;
}

function shown(value: unknown): string {
  return typeof value === 'string' && /^[^\s"]+$/.test(value) ? value : JSON.stringify(value);
}
