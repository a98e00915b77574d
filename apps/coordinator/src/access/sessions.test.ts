import { MusterError, systemClock } from '@muster/model';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { anyText, damaged, forAll, expectNoHang, valueOrRefusal } from '../../../../test/support/properties.mjs';
import { requireOwnPage, Sessions, setCookie } from './sessions.ts';

const tokens = new Map(['viewer', 'admin'].map((id) => [id, { id, hash: `hash of ${id}`, expiresAt: null }]));
const sessions = new Sessions({ tokenNamed: (name) => tokens.get(name) }, systemClock);
const request = (headers: object) => ({ method: 'GET', headers: { host: 'muster.test:7420', ...headers } });
const session = sessions.begin('viewer');
const [cookie = ''] = setCookie(request({}), session).split(';');

it('finds its cookie among any others', () => {
  const other = anyText.map((text) => `other=${text.replaceAll(';', '')}`);
  forAll(fc.array(other), fc.array(other), (before, after) =>
    expect(sessions.tokenOf(request({ cookie: [...before, cookie, ...after].join('; ') }))?.id).toBe('viewer'),
  );
});

it('takes no cookie that has been changed', () => {
  forAll(fc.oneof(damaged(cookie), damaged(cookie.replace('viewer', 'admin'))), (text) => {
    const token = valueOrRefusal(MusterError, () => sessions.tokenOf(request({ cookie: text })));
    expect(token?.id).toBeOneOf(text.includes(cookie) ? ['viewer', undefined] : [undefined]);
  });
  expectNoHang(`a=b; ${cookie}`, (text) => sessions.tokenOf(request({ cookie: text })), MusterError);
  expectNoHang('muster.test:7420', (host) => sessions.tokenOf(request({ host, cookie })), MusterError);
});

it("ends a token's oldest session at its 101st, and nobody else's", () => {
  const cookies = Array.from({ length: 101 }, () => setCookie(request({}), sessions.begin('admin')).split(';')[0]);
  expect(() => sessions.tokenOf(request({ cookie: cookies[0] }))).toThrow('has ended');
  expect([cookies[1], cookie].map((each) => sessions.tokenOf(request({ cookie: each }))?.id)).toEqual([
    'admin',
    'viewer',
  ]);
});

it('takes no page of another host or port for its own', () => {
  forAll(fc.domain(), fc.nat(65_535), (domain, port) => {
    const from = (origin: string) => () => requireOwnPage(request({ origin }));
    expect(from('https://muster.test:7420')).not.toThrow();
    for (const origin of [
      `https://muster.test.${domain}:7420`,
      `https://muster.test:7420@${domain}`,
      `https://muster.test:${port === 7420 ? 1 : port}`,
      domain,
    ])
      expect(from(origin)).toThrow('own pages');
  });
});
