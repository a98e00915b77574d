import { formatDuration, MusterError, shellQuote, Unavailable } from '@muster/model';
import { formatDestination } from './destination.ts';
import { refusalOf } from './identities.ts';
import { complaintIn } from './openssh.ts';
import type { SshTarget } from './ssh-config.ts';

/** The host was reached, and did not let this user in. */
export class LoginRefused extends MusterError {
  /** It hung up before every key had been offered. */
  readonly wasCutShort: boolean;

  constructor(message: string, wasCutShort: boolean) {
    super('unauthorized', message);
    this.wasCutShort = wasCutShort;
  }
}

/** Why ssh ended without logging in, from its log. Only an `Unavailable` is worth another try. */
export function loginFailure(target: SshTarget, log: string): Error {
  const wasCutShort = /too many authentication failures/i.test(log);
  if (wasCutShort || /Permission denied \(/.test(log)) {
    const unread = log.match(/^(Load key|sign_and_send_pubkey).*\S/gm)?.filter((line) => !line.includes('.pub"')) ?? [];
    const refusal = refusalOf(target.user, target.keyFiles, target.hasAgent);
    return new LoginRefused([refusal, ...new Set(unread)].join('; '), wasCutShort);
  }
  if (/Host key verification failed/.test(log)) return new MusterError('forbidden', hostKeyProblem(target, log));

  const { host, port, jump, connectTimeoutMs } = target;
  const place = formatDestination({ host, port }) + (jump ? ` from ${jump.host}` : '');
  const disagreement = /no matching .*\S/.exec(log)?.[0];
  if (disagreement) return new MusterError('invalid', `ssh cannot agree with ${place}: ${disagreement}`);
  const explanations: [RegExp, string][] = [
    [/Connection refused/, 'the connection was refused; is sshd listening on that port?'],
    [/Could not resolve/, 'the name does not resolve'],
    [/No route to host|Network is unreachable/, 'there is no route to it'],
    [/timed out/, `no SSH login within ${formatDuration(connectTimeoutMs)}`],
    [/Stdio forwarding request failed/, 'the jump host cannot connect to it, or does not allow forwarding'],
    [/Connection (closed|reset)|^$/, 'the connection was closed'],
  ];
  const reason = explanations.find(([pattern]) => pattern.test(log))?.[1] ?? complaintIn(log);
  return new Unavailable(`cannot reach ${place}: ${reason}`);
}

function hostKeyProblem({ hostKeyName: name }: SshTarget, log: string): string {
  if (/revoked/i.test(log)) return `the host key of ${name} is revoked`;
  const [, file] = /^Offending .*key in (.*):\d+\s*$/m.exec(log) ?? [];
  const [fingerprint] = /(SHA256|MD5):[\w+/:]+/.exec(log) ?? [];
  if (file !== undefined && fingerprint !== undefined) {
    const forget = `ssh-keygen -R ${shellQuote(name)} -f ${shellQuote(file)}`;
    return `the host key of ${name} has changed, to ${fingerprint}; if you know why, forget the old one with: ${forget}`;
  }
  const certificate = /Certificate invalid: .*\S/.exec(log)?.[0];
  if (!/host key is known/.test(log)) return `the host key of ${name} is refused: ${complaintIn(log)}`;
  return `the host key of ${name} is not known, and StrictHostKeyChecking is yes${certificate ? `; ${certificate}` : ''}`;
}
