import { count, formatPath, MusterError, type Problem } from '@muster/model';

/** A problem and where to find it. The line is absent when the whole file is at fault. */
export interface Finding extends Problem {
  file: string;
  line?: number;
}

/** Only a file that is no manifest at all has more, and finding the line of each would take minutes. */
const FINDINGS_LISTED = 1000;

/** Gathers what is wrong with some files, to report it as one message. */
export class Findings {
  readonly #listed: Finding[] = [];
  #total = 0;

  get empty(): boolean {
    return this.#total === 0;
  }

  /** `describe` is called only if the finding will be listed. */
  add(describe: () => Finding): void {
    if (++this.#total <= FINDINGS_LISTED) this.#listed.push(describe());
  }

  /** Lists the findings in reading order, as `file:line: field: message`. */
  toError(): MusterError {
    const files = [...new Set(this.#listed.map(({ file }) => file))];
    const lines = this.#listed
      .toSorted((a, b) => files.indexOf(a.file) - files.indexOf(b.file) || (a.line ?? 0) - (b.line ?? 0))
      .map(({ file, line, path, message }) =>
        [line === undefined ? file : `${file}:${line}`, formatPath(path), message].filter(Boolean).join(': '),
      );
    if (this.#total > lines.length) lines.push(`and ${this.#total - lines.length} more`);
    const heading = `nothing was applied, because of ${count(this.#total, 'problem')}:`;
    return new MusterError('invalid', [heading, ...lines].join('\n  '));
  }
}
