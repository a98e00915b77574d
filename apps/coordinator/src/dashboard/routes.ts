import type { FastifyInstance } from 'fastify';

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

const FILES = [
  ['/', 'index.html', 'text/html'],
  ['/assets/dashboard.js', 'dashboard.js', 'text/javascript'],
  ['/assets/style.css', 'style.css', 'text/css'],
  ['/assets/icon.svg', 'icon.svg', 'image/svg+xml'],
] as const;

/** The files hold no data, so anyone may have them. They are not loaded until someone asks. */
export function addDashboardRoutes(app: FastifyInstance): void {
  for (const [path, name, type] of FILES) {
    app.get(path, { config: { access: 'anyone' }, schema: { hide: true } }, async (_request, reply) => {
      const { default: files } = await import('@muster/dashboard');
      return reply
        .type(`${type}; charset=utf-8`)
        .header('content-security-policy', POLICY)
        .header('x-content-type-options', 'nosniff')
        .header('cache-control', 'no-cache')
        .send(files[name]);
    });
  }
}
