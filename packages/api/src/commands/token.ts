import type { Command } from '@muster/engine';
import { datesOf, put, remove, type TokenRecord } from '@muster/fleet';
import { MusterError, type TokenRequest } from '@muster/model';

export function createToken({ name, ttlSeconds, ...grant }: TokenRequest, hash: string): Command<TokenRecord> {
  return (world) => {
    const now = datesOf(world).latest;
    if (world.fleet.tokens.get(name)) {
      throw new MusterError('conflict', `a token named ${name} exists; revoke it first, or choose another name`);
    }
    const expiresAt = ttlSeconds === undefined ? null : now + ttlSeconds * 1000;
    const token: TokenRecord = { id: name, hash, ...grant, usedBy: null, createdAt: now, expiresAt };
    return { plan: [put('tokens', token)], reply: () => token };
  };
}

export function revokeToken(name: string): Command<TokenRecord> {
  return ({ fleet }) => {
    const token = fleet.tokens.get(name);
    if (!token) throw new MusterError('notFound', `token ${name} not found`);
    return { plan: [remove('tokens', name)], reply: () => token };
  };
}
