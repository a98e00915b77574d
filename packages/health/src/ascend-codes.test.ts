import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { mergeRules, parse, vendorRulesSchema } from '@muster/model';
import { describe, expect, it } from 'vitest';
import { ASCEND_DURATION_RULES, ASCEND_FREQUENCY_RULES, ASCEND_LEVELS } from './ascend-codes.ts';

const data = process.env.MUSTER_TEST_DATA;
const load = (name) => parse(vendorRulesSchema, JSON.parse(readFileSync(join(data, 'ascend', name), 'utf8')));
const sorted = (rules) => rules.map((rule) => ({ ...rule, codes: rule.codes.toSorted() }));

describe.skipIf(!data)("the built-in table, beside the vendor's files", () => {
  it('gives every code the same level, and has no other', () => {
    const { codes } = load('faultCode.json');
    expect(Object.fromEntries(ASCEND_LEVELS)).toEqual(codes);
    expect(codes).toMatchObject({ A2301001: 'SeparateNPU', 20001002: 'SeparateNPU', 200001002: 'NotHandleFault' });
  });

  it('has the same rules', () => {
    const { frequency, duration } = load('faultCustomization.json');
    expect(sorted(ASCEND_FREQUENCY_RULES)).toEqual(sorted(frequency));
    expect(ASCEND_DURATION_RULES).toEqual(duration);
  });

  it('is not changed by loading one file twice', () => {
    const rules = load('faultCustomization.json');
    expect(mergeRules(rules, rules)).toEqual(rules);
  });
});
