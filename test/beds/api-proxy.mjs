import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, createServer, request } from 'node:https';
import { pipeline } from 'node:stream';

/** Stands between a program and a Kubernetes bed's API server, to see its calls and to spoil them. */
export class ApiProxy {
  port;
  /** Of every call but a GET: `{ method, path }`. */
  writes = [];
  /** Given `{ method, path }`. May answer `forbid` (403), `throttle` (429), `lose` (it lands, and its answer is lost) or `expire` (410). */
  spoil = () => undefined;
  #server;
  #agent;
  #watches = new Set();
  #lagging = false;

  static async start(bed) {
    const proxy = new ApiProxy();
    const [cert, key] = ['tls.crt', 'tls.key'].map((name) => readFileSync(bed.file(name)));
    proxy.#agent = new Agent({ keepAlive: true, ca: cert });
    proxy.#server = createServer({ cert, key }, (from, answer) => proxy.#forward(bed.port, from, answer));
    await once(proxy.#server.listen(0, '127.0.0.1'), 'listening');
    proxy.port = proxy.#server.address().port;
    return proxy;
  }

  /** While it is true, watches deliver nothing. */
  set lagging(lagging) {
    this.#lagging = lagging;
    for (const { response } of this.#watches) response[lagging ? 'pause' : 'resume']();
  }

  /** Whatever they had not delivered is lost. */
  breakWatches() {
    for (const { answer } of this.#watches) answer.destroy();
  }

  close() {
    this.#server.close();
    this.#server.closeAllConnections();
    this.#agent.destroy();
  }

  #forward(port, from, answer) {
    const { method, url: path, headers } = from;
    if (method !== 'GET') this.writes.push({ method, path });
    const fate = this.spoil({ method, path });
    const refusal = { forbid: 403, throttle: 429, expire: 410 }[fate];
    if (refusal) {
      answer.writeHead(refusal, { 'content-type': 'application/json', 'retry-after': '1' });
      return answer.end(JSON.stringify({ kind: 'Status', code: refusal, message: `the proxy says ${refusal}` }));
    }
    const call = request({ host: '127.0.0.1', port, method, path, headers, agent: this.#agent }, (response) => {
      if (fate === 'lose') return response.resume().on('end', () => answer.destroy());
      answer.writeHead(response.statusCode, response.headers).flushHeaders();
      if (!path.includes('watch=true')) return pipeline(response, answer, () => {});
      const watch = { response, answer };
      this.#watches.add(watch);
      response.on('data', (data) => answer.write(data)).on('close', () => answer.end());
      if (this.#lagging) response.pause();
      answer.on('close', () => this.#watches.delete(watch) && response.destroy());
    });
    from.pipe(call.on('error', () => answer.destroy()));
  }
}
