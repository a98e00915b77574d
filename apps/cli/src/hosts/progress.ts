import { clearScreenDown, moveCursor } from 'node:readline';
import { plain } from '@muster/service';
import { note } from '../output.ts';

const MOST_ROWS = 12;

/** What each host is doing: redrawn in place on a terminal, and otherwise a line for each step. */
export class Progress {
  readonly #total: number;
  readonly #steps = new Map<string, string>();
  #finished = 0;
  #drawnRows = 0;
  /** Lines that wait while ssh has the terminal. */
  #held: string[] | undefined;

  constructor(total: number) {
    this.#total = total;
  }

  step(host: string, step: string): void {
    if (this.#steps.get(host) === step) return;
    this.#steps.set(host, step);
    this.#draw(process.stderr.isTTY ? [] : [`${host}: ${step}`]);
  }

  finish(host: string, result: string): void {
    this.#steps.delete(host);
    this.#finished++;
    this.#draw([`${host}: ${result}`]);
  }

  /** Leaves the terminal to something that asks the user, whose question a redraw would erase. */
  async hiddenDuring<T>(work: () => Promise<T>): Promise<T> {
    this.#erase();
    const held: string[] = (this.#held = []);
    try {
      return await work();
    } finally {
      this.#held = undefined;
      this.#draw(held);
    }
  }

  #erase(): void {
    if (this.#drawnRows === 0) return;
    moveCursor(process.stderr, 0, -this.#drawnRows);
    clearScreenDown(process.stderr);
    this.#drawnRows = 0;
  }

  #draw(lasting: string[]): void {
    if (this.#held) return void this.#held.push(...lasting);
    const { stderr } = process;
    this.#erase();
    for (const line of lasting) note(line);
    const rows = [...this.#steps].slice(0, MOST_ROWS).map(([host, step]) => `  ${host}: ${step}`);
    const shown = stderr.isTTY && rows.length > 0 ? [`${this.#finished} of ${this.#total} done`, ...rows] : [];
    // A row that wrapped could not be counted, and so not erased.
    stderr.write(shown.map((row) => `${plain(row).slice(0, (stderr.columns || 80) - 1)}\n`).join(''));
    this.#drawnRows = shown.length;
  }
}
