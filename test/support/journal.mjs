// A stand-in for a checkpoint that all copies of a rank share: each appends to it for as long as it runs.
import { existsSync, readFileSync } from 'node:fs';

/** For POSIX sh. */
function journalScript(file) {
  return `while :; do read -r now _ </proc/uptime; echo "$MUSTER_RANK $MUSTER_ATTEMPT $now" >>"${file}"; sleep 0.1; done`;
}

export class Journal {
  #file;

  constructor(file) {
    this.#file = file;
    this.script = journalScript(file);
  }

  /** In the order written. */
  lines() {
    const text = existsSync(this.#file) ? readFileSync(this.#file, 'utf8') : '';
    return text
      .split('\n')
      .slice(0, -1)
      .map((line) => line.split(' ').map(Number))
      .map(([rank, attempt, seconds]) => ({ rank, attempt, seconds }));
  }

  count(attempt) {
    return this.lines().filter((line) => line.attempt === attempt).length;
  }

  /** What a copy wrote after a later copy of its rank had. */
  overlaps() {
    const latest = new Map();
    return this.lines().filter(({ rank, attempt }) => {
      latest.set(rank, Math.max(attempt, latest.get(rank) ?? 0));
      return attempt < latest.get(rank);
    });
  }

  /** The longest that a copy went without writing, and then wrote again. */
  longestPauseSeconds() {
    const last = new Map();
    return this.lines().reduce((longest, { rank, attempt, seconds }) => {
      const pause = seconds - (last.get(`${rank} ${attempt}`) ?? seconds);
      last.set(`${rank} ${attempt}`, seconds);
      return Math.max(longest, pause);
    }, 0);
  }
}
