import { Command } from 'commander';
import { outputOption } from './arguments.ts';
import { connect, type Connection } from './connect.ts';
import { type DataFormat, note, print, printData } from './output.ts';

/** Prints `data` if `-o` asks for it, and otherwise `lines`. `ifEmpty` is the note for when there are no lines. */
type Show = (data: unknown, lines: string[], ifEmpty?: string) => Promise<void>;

export interface Session extends Connection {
  show: Show;
}

/** A command of `muster`, with what most of them share: a coordinator to call, and a result that is text or data. */
export class CliCommand extends Command {
  override createCommand(name?: string): CliCommand {
    return new CliCommand(name);
  }

  /** Adds `-o`, for `show`. */
  outputOption(...otherFormats: ('name' | 'csv')[]): this {
    return this.addOption(outputOption('json', 'yaml', ...otherFormats));
  }

  /** Like `action`, with a session before the arguments and the options. */
  connectedAction<Arguments extends unknown[]>(action: (session: Session, ...rest: Arguments) => Promise<void>): this {
    return this.action((...rest: unknown[]) => action(this.connect(), ...(rest as Arguments)));
  }

  /** For an action that checks its arguments first. */
  connect(): Session {
    const { output } = this.opts<{ output?: DataFormat }>();
    const show: Show = async (data, lines, ifEmpty) => {
      if (output) return printData(data, output);
      return lines.length === 0 && ifEmpty !== undefined ? note(ifEmpty) : print(lines);
    };
    return { ...connect(this), show };
  }
}
