import type { HealthPolicy } from '@muster/model';
import { age, fields, pairs, type View } from './view.ts';

export const healthPolicyView: View<HealthPolicy> = {
  columns: {
    CODES: ({ spec }) => Object.keys(spec.codes).length,
    WORDS: ({ spec }) => spec.words.length,
    RULES: ({ spec }) => spec.frequency.length + spec.duration.length,
    REPAIR: ({ spec }) => (spec.repair ? 'on' : 'off'),
    AGE: age,
  },
  summary: ({ spec }) => `${Object.keys(spec.codes).length} codes overridden, repair ${spec.repair ? 'on' : 'off'}`,
  describe(policy) {
    const { codes, words, frequency, duration, probation, quarantine, repair } = policy.spec;
    return fields(policy, {
      Codes: pairs(codes),
      Words: words.map(({ word, model, level }) => `${word}${model ? ` on ${model}` : ''}=${level}`).join(', '),
      'Frequency rules': frequency.length,
      'Duration rules': duration.length,
      Probation: `${probation.seconds} s`,
      'Burn-in': probation.burnIn?.command.join(' ') ?? 'off',
      Quarantine: pairs(quarantine),
      Repair: repair?.command.join(' ') ?? 'off',
    });
  },
  wait: { states: ['Applied'], byDefault: 'Applied', statesOf: () => ['Applied'] },
};
