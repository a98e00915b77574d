import { type FleetView, type PodRecord, qualifiedName, type SecretRecord, templateOf } from '@muster/fleet';

/** Decrypts a secret; undefined when the key is not the one that encrypted it. */
export type OpenSecret = (secret: SecretRecord) => string | undefined;

/** The variables of a pod's `secretEnv` as they are now, and why no pod can start if one cannot be had. */
export function openSecretEnv(
  fleet: FleetView,
  pod: PodRecord,
  open: OpenSecret | undefined,
): { env: Record<string, string>; refusal?: string } {
  const { secretEnv = {} } = templateOf(fleet, pod) ?? {};
  const env: Record<string, string> = {};
  for (const [variable, name] of Object.entries(secretEnv)) {
    const secret = fleet.secrets.get(qualifiedName({ namespace: pod.namespace, name }));
    const value = secret && open?.(secret);
    if (value === undefined) return { env: {}, refusal: `secret ${name} cannot be decrypted; set it again` };
    env[variable] = value;
  }
  return { env };
}
