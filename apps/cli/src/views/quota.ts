import type { Quota } from '@muster/model';
import { age, fields, type View } from './view.ts';

export const quotaView: View<Quota> = {
  columns: {
    CHIPS: ({ spec }) => spec.chips,
    'MAY BORROW': mayBorrow,
    USED: ({ status }) => status.used,
    BORROWED: ({ status }) => status.borrowed,
    AGE: age,
  },
  summary: ({ spec, status }) => `${status.used} of ${spec.chips} chips used`,
  describe: (quota) =>
    fields(quota, {
      Chips: quota.spec.chips,
      'May borrow': mayBorrow(quota),
      Used: quota.status.used,
      Borrowed: quota.status.borrowed,
    }),
  wait: {
    states: ['Within', 'Borrowing'],
    byDefault: 'Within',
    statesOf: ({ status }) => [status.borrowed > 0 ? 'Borrowing' : 'Within'],
  },
};

function mayBorrow({ spec }: Quota): string | number {
  return spec.borrow ?? 'any';
}
