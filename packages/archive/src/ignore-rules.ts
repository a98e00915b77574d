import { existsSync, readFileSync, statSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import ignore, { type Ignore } from 'ignore';

/** A later file overrules an earlier one. */
const RULE_FILES = ['.git/info/exclude', '.gitignore', '.musterignore'];
const AS_GIT_ON_LINUX = { ignorecase: false, allowRelativePaths: true };

interface Layer {
  /** From the folder of these rules to the current one; empty or ending in a slash. */
  prefix: string;
  rules: Ignore;
}

/** The ignore rules in force in one folder. */
export class IgnoreRules {
  readonly #folder: string;
  readonly #ruleFiles: string[];
  /** Innermost first. */
  readonly #layers: Layer[];

  /** Within a git repository, the rules of the folders above apply too. */
  static of(folder: string, ruleFiles = RULE_FILES): IgnoreRules {
    let root = folder;
    while (!existsSync(join(root, '.git')) && root !== dirname(root)) root = dirname(root);
    if (!existsSync(join(root, '.git'))) root = folder;
    const names = relative(root, folder).split('/').filter(Boolean);
    return names.reduce((rules, name) => rules.enter(name), new IgnoreRules(root, ruleFiles, []));
  }

  private constructor(folder: string, ruleFiles: string[], outer: Layer[]) {
    const texts = ruleFiles
      .map((name) => join(folder, name))
      .filter((file) => existsSync(file) && statSync(file).isFile())
      .map((file) => new TextDecoder().decode(readFileSync(file)));
    this.#folder = folder;
    this.#ruleFiles = ruleFiles;
    this.#layers =
      texts.length > 0 ? [{ prefix: '', rules: ignore(AS_GIT_ON_LINUX).add(texts.join('\n')) }, ...outer] : outer;
  }

  ignores(name: string, isFolder: boolean): boolean {
    return name === '.git' || this.#verdictOn(name, isFolder) === 'ignored';
  }

  /** Whether a rule that starts with `!` has the last word on it. */
  bringsBack(name: string, isFolder: boolean): boolean {
    return this.#verdictOn(name, isFolder) === 'wanted';
  }

  #verdictOn(name: string, isFolder: boolean): 'ignored' | 'wanted' | undefined {
    for (const { prefix, rules } of this.#layers) {
      const { ignored, unignored } = rules.test(prefix + name + (isFolder ? '/' : ''));
      if (ignored || unignored) return ignored ? 'ignored' : 'wanted';
    }
    return undefined;
  }

  enter(name: string): IgnoreRules {
    const layers = this.#layers.map(({ prefix: above, rules }) => {
      const prefix = `${above}${name}/`;
      if (!rules.ignores(prefix)) return { prefix, rules };
      // The user or an inner rule has asked for this folder, so ignoring it must not hide all that is in it.
      const exception = `!/${prefix.replace(/[\\*?[]/g, String.raw`\$&`)}`;
      return { prefix, rules: ignore(AS_GIT_ON_LINUX).add(rules).add(exception) };
    });
    return new IgnoreRules(join(this.#folder, name), this.#ruleFiles, layers);
  }
}
