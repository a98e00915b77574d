// The edits that Muster would refuse, as rules by which the API server refuses them first.
import type { SourcedKind } from '@muster/fleet';

interface Rule {
  rule: string;
  message: string;
  fieldPath: string;
  reason: 'FieldValueForbidden';
}

/** An edit that slipped in before the status showed why it cannot be made must be allowed to be undone. */
const IS_REFUSED =
  "has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c, c.type == 'Accepted' && c.status == 'False')";
const IS_NOT_ADMITTED = "has(oldSelf.status.reason) && oldSelf.status.reason.startsWith('not admitted')";

function ruleFor(fieldPath: string, isAllowed: string, message: string): Rule {
  const rule = `!has(oldSelf.status) || ${isAllowed} || ${IS_REFUSED}`;
  return { rule, message, fieldPath, reason: 'FieldValueForbidden' };
}

/** `isSame` compares `self` and `oldSelf`. */
function fixedOncePlaced(fieldPath: string, isSame: string): Rule {
  const isPlaced = 'has(oldSelf.status.attempt) && oldSelf.status.attempt > 0';
  const message = 'cannot change once the job has been placed; delete the job first, or use another name';
  return ruleFor(fieldPath, `!(${isPlaced}) || ${isSame}`, message);
}

function same(valueIn: (object: string) => string): string {
  return `(${valueIn('self')}) == (${valueIn('oldSelf')})`;
}

function recoveryField(object: string, field: string, otherwise: string): string {
  const recovery = `${object}.spec.recovery`;
  return `(has(${recovery}) && has(${recovery}.${field}) ? ${recovery}.${field} : '${otherwise}')`;
}

export const EDIT_RULES: Partial<Record<SourcedKind, Rule[]>> = {
  Job: [
    fixedOncePlaced('.spec.replicas', 'self.spec.replicas == oldSelf.spec.replicas'),
    fixedOncePlaced('.spec.template', `self.spec.template == oldSelf.spec.template || ${IS_NOT_ADMITTED}`),
    fixedOncePlaced(
      '.spec.topology',
      '(has(self.spec.topology) ? has(oldSelf.spec.topology) && self.spec.topology == oldSelf.spec.topology : !has(oldSelf.spec.topology))',
    ),
    fixedOncePlaced(
      '.spec.recovery.signal',
      same((object) => recoveryField(object, 'signal', 'SIGTERM')),
    ),
    fixedOncePlaced(
      '.spec.recovery.onDisconnect',
      same((object) => `${recoveryField(object, 'onDisconnect', 'freeze')} == 'stop'`),
    ),
  ],
  Claim: [
    ruleFor(
      '.spec.pool',
      "self.spec.pool == oldSelf.spec.pool || self.spec.pool == '' || !has(oldSelf.status.pods) || size(oldSelf.status.pods) == 0",
      'cannot change while the claim holds pods of its pool',
    ),
  ],
};
