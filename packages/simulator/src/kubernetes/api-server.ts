import { type ApiClient, ApiError } from '@muster/kubernetes';
import { ServiceFaults } from '../faults/fault.ts';
import type { Context } from '../world/events.ts';
import type { Lifetime } from '../world/lifetime.ts';
import { Route } from '../world/network.ts';
import { Admission } from './admission.ts';
import { Objects, type Plural } from './objects.ts';
import { type Request, requestOf, serve } from './verbs.ts';
import { Watch } from './watch.ts';

const USUAL_DELAY_MS = 5;
/** The real client's patience. */
const ANSWER_WITHIN_MS = 15_000;

/** What may be wrong with the server. The last two hit only some writes. */
type ApiFault = 'down' | 'slow' | 'refuses writes' | 'loses answers';

/** The API server as the coordinator meets it. */
export class ApiServer {
  readonly objects = new Objects();
  readonly admission: Admission;
  readonly faults = new ServiceFaults<ApiFault>();
  /** By kind, the way that its watches' events take. */
  readonly routes = new Map<Plural, Route>();
  /** Told of each write, other than a dry run, as the coordinator sends it. */
  readonly onWrite: ((request: Request) => void)[] = [];
  readonly #context: Context;
  #watches: Watch[] = [];

  constructor(context: Context, kinds: readonly Plural[]) {
    this.#context = context;
    this.admission = new Admission(context, this.objects);
    for (const plural of kinds) this.routes.set(plural, new Route(context));
  }

  /** Of one kind, or of all. Returns whether there were any. */
  resetWatches(plural?: Plural): boolean {
    const live = this.#watches.filter(({ isLive }) => isLive);
    const watches = plural ? live.filter(({ request }) => request.plural === plural) : live;
    for (const watch of watches) watch.reset();
    return watches.length > 0;
  }

  clientOf(caller: Lifetime, mayWrite: () => boolean): ApiClient {
    this.#watches = [];
    return {
      server: 'simulated',
      call: async <T>(...call: Parameters<ApiClient['call']>) => {
        const request = requestOf(...call);
        if (request.method !== 'GET' && !mayWrite()) throw new ApiError(0, 'Muster is not acting now');
        const answer = await this.#exchange(caller, request, () => JSON.stringify(serve(this, request)));
        return JSON.parse(answer) as T;
      },
      open: (...call) => {
        const request = requestOf(...call);
        return this.#exchange(caller, request, (route) => {
          const watch = new Watch(this.#context, this.objects, request, { route, reader: caller });
          this.#watches.push(watch);
          return watch;
        });
      },
      close: () => void this.resetWatches(),
    };
  }

  /** A request that has yet to take effect when its caller dies is cancelled with the connection. */
  #exchange<T>(caller: Lifetime, request: Request, handle: (route: Route) => T): Promise<T> {
    const { clock, dice } = this.#context;
    const isWrite = request.method !== 'GET';
    const delayMs = (): number => dice.spread(1, this.faults.meet('slow') ? ANSWER_WITHIN_MS / 2 : USUAL_DELAY_MS);
    if (isWrite && !request.query.dryRun && caller.alive) for (const listener of this.onWrite) listener(request);
    return new Promise((resolve, reject) =>
      clock.after(delayMs(), () => {
        if (!caller.alive) return;
        const hits = (fault: ApiFault): boolean => isWrite && dice.chance(0.6) && this.faults.meet(fault);
        const route = this.routes.get(request.plural);
        try {
          if (this.faults.meet('down')) throw new ApiError(0, 'no answer from the API server: connection refused');
          if (!route) throw new ApiError(404, 'the server could not find the requested resource', 'NotFound');
          if (hits('refuses writes')) throw new ApiError(dice.pick([403, 429, 500]), 'the write was refused');
          const answer = handle(route);
          if (!hits('loses answers')) return void caller.after(delayMs(), () => resolve(answer));
          const silence = new ApiError(dice.pick([0, 0, 504]), 'no answer from the API server: timed out');
          caller.after(dice.spread(1, ANSWER_WITHIN_MS), () => reject(silence));
        } catch (error) {
          caller.after(delayMs(), () => reject(error));
        }
      }),
    );
  }
}
