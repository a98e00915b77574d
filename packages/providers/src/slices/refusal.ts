import { messageOf, QuotaExhausted, type Reach, type Refusal, regionOf } from '@muster/model';

/** These name the resource, and so its zone, though permissions are the project's. */
const LACKS_PERMISSION = /\bpermission '[\w.]+' denied|\brequired '[\w.]+' permission/i;
const OF_A_ZONE = /\b(zones?|zonal|locations?|reservations?|capacity|accelerator|machine ?types?)\b/i;
const OF_A_REGION = /\b(regions?|subnet(work)?s?)\b/i;

/** Why a provider would not make a slice in `zone`, and where else it would say the same. */
export function refusalOf(error: unknown, zone: string): Refusal {
  const message = messageOf(error);
  return error instanceof QuotaExhausted
    ? { cause: 'capacity', reach: error.reach, message }
    : { cause: 'request', reach: reachOf(message, zone), message };
}

/** Errs towards the narrow, which costs one more refused call. Too wide a block keeps work from a zone that is open. */
function reachOf(message: string, zone: string): Reach {
  if (LACKS_PERMISSION.test(message)) return 'everywhere';
  if (message.includes(zone) || OF_A_ZONE.test(message)) return 'zone';
  return message.includes(regionOf(zone)) || OF_A_REGION.test(message) ? 'region' : 'everywhere';
}
