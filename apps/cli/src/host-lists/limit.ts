import { MusterError } from '@muster/model';

interface Term {
  readonly sign: string;
  readonly name: string;
}

/** Which hosts of a list are wanted, as for Ansible's --limit: `a,b` is either, `&a` only those, and `!a` not those. */
export class Limit {
  readonly #terms: Term[];
  readonly #unknown: Set<Term>;
  readonly #groups = new Set<string>();

  constructor(text: string) {
    this.#terms = text.split(text.includes(',') ? ',' : ':').map((term) => {
      const [, sign = '', name = ''] = /^([!&]?)(.*)$/s.exec(term.trim()) ?? [];
      return { sign, name };
    });
    // Ansible's habit of a last comma.
    if (this.#terms.length > 1 && text.endsWith(',')) this.#terms.pop();
    this.#unknown = new Set(this.#terms);
  }

  /** A group is known even if it is empty. */
  noteGroups(names: readonly string[]): void {
    for (const name of names) this.#groups.add(name);
    this.#matching(names);
  }

  /** `names` are those of a host and of its groups. */
  admits(names: readonly string[]): boolean {
    const matching = this.#matching(['all', ...names]);
    const signed = (sign: string): boolean[] =>
      this.#terms.filter((term) => term.sign === sign).map((term) => matching.includes(term));
    const either = signed('');
    return (
      (either.length === 0 || either.includes(true)) && !signed('&').includes(false) && !signed('!').includes(true)
    );
  }

  /** Ansible only warns, but a mistyped `!bastion` would put an agent there. */
  requireKnown(): void {
    const [unknown] = this.#unknown;
    if (!unknown) return;
    const groups = [...this.#groups].sort().join(', ');
    const known = groups ? `the groups are ${groups}` : 'the list has no groups';
    throw new MusterError('invalid', `--limit names "${unknown.name}", which is no group or host here; ${known}`);
  }

  #matching(names: readonly string[]): Term[] {
    const terms = this.#terms.filter((term) => names.some((name) => fits(name, term.name)));
    for (const term of terms) this.#unknown.delete(term);
    return terms;
  }
}

function fits(name: string, pattern: string): boolean {
  if (!pattern.includes('*')) return name === pattern;
  return new RegExp(`^${pattern.replace(/[^\w*]/g, '\\$&').replace(/\*+/g, '.*')}$`).test(name);
}
