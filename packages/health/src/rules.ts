import type { ChipFault, FleetView } from '@muster/fleet';
import {
  type DurationRule,
  type FrequencyRule,
  HEALTH_POLICY_NAME,
  type HealthPolicySpec,
  healthPolicySpecSchema,
  type Level,
} from '@muster/model';
import { ASCEND_DURATION_RULES, ASCEND_FREQUENCY_RULES, ASCEND_LEVELS, STANDING_CODES } from './ascend-codes.ts';
import { KNOWN_LEVELS, XID_LEVELS_BY_SEVERITY } from './known-codes.ts';

/** Stands for a health word when a known chip is left out of a reading. */
export const MISSING = 'Missing';

const LEVELS_BY_WORD = new Map<string, Level>([
  ['ok', 'NotHandleFault'],
  ['warning', 'NotHandleFault'],
  ['alarm', 'PreSeparateNPU'],
  ['critical', 'SeparateNPU'],
  ['unknown', 'SeparateNPU'],
  ['missing', 'SeparateNPU'],
]);
const MINOR_SEVERITY = 1;

/** The built-in tables with an operator's policy laid over them. */
export class Rules {
  readonly policy: HealthPolicySpec;
  readonly frequency: ReadonlyMap<string, FrequencyRule>;
  readonly duration: ReadonlyMap<string, DurationRule>;
  readonly #levels: ReadonlyMap<string, Level>;

  constructor(policy: HealthPolicySpec) {
    this.policy = policy;
    this.frequency = byCode([...ASCEND_FREQUENCY_RULES, ...policy.frequency]);
    this.duration = byCode([...ASCEND_DURATION_RULES, ...policy.duration]);
    this.#levels = new Map([...ASCEND_LEVELS, ...KNOWN_LEVELS, ...Object.entries(policy.codes)]);
  }

  /** Before any escalation. */
  levelOf({ code, source, severity }: Pick<ChipFault, 'code' | 'source' | 'severity'>, model: string): Level {
    // A word from a newer driver is no ground for moving a job, nor for trusting the chip with another.
    if (source === 'word')
      return this.overrideOf(code, model) ?? LEVELS_BY_WORD.get(code.toLowerCase()) ?? 'PreSeparateNPU';
    const listed = this.standingLevelOf(code, model) ?? this.#levels.get(code);
    if (listed !== undefined) return listed;
    // Most Xids are a program's doing. The fatal ones are listed, or come with a severity.
    if (code.startsWith('XID')) return XID_LEVELS_BY_SEVERITY[severity ?? 0] ?? 'SeparateNPU';
    return severity !== null && severity <= MINOR_SEVERITY ? 'NotHandleFault' : 'SeparateNPU';
  }

  overrideOf(word: string, model: string): Level | undefined {
    const isOfWord = (rule: { word: string }): boolean => rule.word.toLowerCase() === word.toLowerCase();
    return this.policy.words.find((rule) => isOfWord(rule) && isOfModel(model, rule.model ?? model))?.level;
  }

  /** A rule for the word that a working board always shows also covers the code behind that word, and no other. */
  standingLevelOf(code: string, model: string): Level | undefined {
    const standing = STANDING_CODES.find((each) => each.code === code && isOfModel(model, each.family));
    return standing && this.overrideOf(standing.word, model);
  }
}

/** A name that ends in a letter also stands for its numbered models: `310B` for `310B1` and `310B4`. */
function isOfModel(model: string, name: string): boolean {
  const [lower, wanted] = [model.toLowerCase(), name.toLowerCase()];
  return lower === wanted || (/[a-z]$/.test(wanted) && lower.replace(/\d$/, '') === wanted);
}

function byCode<R extends FrequencyRule | DurationRule>(rules: R[]): Map<string, R> {
  const latest = new Map(rules.flatMap((rule) => rule.codes.map((code): [string, R] => [code, rule])));
  return new Map([...latest].filter(([, { becomes }]) => becomes !== 'NotHandleFault'));
}

const DEFAULT_POLICY = healthPolicySpecSchema.parse({});
const compiled = new WeakMap<HealthPolicySpec, Rules>();

export function rulesOf(fleet: FleetView): Rules {
  const policy = fleet.policies.get(HEALTH_POLICY_NAME)?.spec ?? DEFAULT_POLICY;
  const rules = compiled.get(policy) ?? new Rules(policy);
  compiled.set(policy, rules);
  return rules;
}
