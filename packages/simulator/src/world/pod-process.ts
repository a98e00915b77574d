import {
  type Assignment,
  type Peer,
  type PodExit,
  type PodOrder,
  type StopSignal,
  VISIBILITY_VARIABLES,
} from '@muster/model';
import type { RunStatus } from '@muster/supervisor';
import type { Context } from './events.ts';
import { CRASH_CODES, type Program, programOf } from './program.ts';

const SIGTERM_CODE = 143;
const SIGKILL_CODE = 137;
/** How long the real runner lets leftover processes hold back the news of an exit. */
const EARLY_EXIT_MS = 1000;

type Cause = 'finished' | 'bug' | 'chip' | 'peer' | 'signal' | 'lease' | 'power';

/** Why a program really stopped, which no agent can know. */
interface Ending {
  readonly at: number;
  readonly cause: Cause;
  /** The process that stopped first: another one when the cause is `peer`. */
  readonly origin: PodProcess;
}

/** A repair, and a pod that has all of a TPU host, are not confined and use the chips that they are told of. */
function visibleChips({ env }: PodOrder): number[] {
  const { ascend, nvidia, tpu } = VISIBILITY_VARIABLES;
  return (env[ascend] ?? env[nvidia] ?? env[tpu] ?? env.MUSTER_CHIPS ?? '').split(',').filter(Boolean).map(Number);
}

/** One pod's processes. They depend on their machine's power, and not on its agent. */
export class PodProcess {
  readonly id: string;
  readonly host: string;
  /** As its assignment, if any, has amended it. */
  order: PodOrder;
  /** Those that its environment lets it open. A successor opens none until it is assigned. */
  chips: readonly number[];
  readonly program: Program;
  runningSince: number | null = null;
  peers: Peer[];
  status: RunStatus = { state: 'starting', exit: null };
  /** Null while the program executes. It holds its chips longer, until `gone`. */
  ending: Ending | null = null;
  wasSignalled = false;
  /** Set once its folder has been deleted. */
  loss: Pick<RunStatus, 'folderLost' | 'stranded'> | undefined;
  onStatus: (() => void) | undefined;
  readonly #context: Context;
  #exit: PodExit | null = null;
  #terminating = false;
  #unkillable = false;
  #wasStuck = false;
  /** While it is frozen: what it would have done meanwhile. */
  #postponed: (() => void)[] | null = null;

  constructor(context: Context, host: string, order: PodOrder, peers: Peer[]) {
    this.#context = context;
    this.id = order.identity.id;
    this.host = host;
    this.order = order;
    this.peers = peers;
    this.chips = order.deferred && order.identity.chips.length === 0 ? [] : visibleChips(order);
    this.program = programOf(order);
    const isSlow = order.setup !== undefined || (order.deferred && order.preload);
    context.clock.after(context.dice.spread(1, isSlow ? 3000 : 20), () => this.#run());
  }

  get name(): string {
    return this.order.identity.name;
  }

  get gone(): boolean {
    return this.status.state === 'ended';
  }

  get frozen(): boolean {
    return this.#postponed !== null && !this.ending;
  }

  freeze(): void {
    if (!this.order.identity.freezes || this.ending || this.frozen) return;
    this.#postponed = [];
    this.#context.emit({ type: 'processFrozen', process: this });
  }

  thaw(): void {
    if (!this.frozen) return;
    const postponed = this.#postponed ?? [];
    this.#postponed = null;
    this.#context.emit({ type: 'processThawed', process: this });
    for (const act of postponed) act();
  }

  assign({ identity, env }: Assignment, peers: Peer[]): void {
    if (!this.order.deferred || this.ending || this.#terminating || this.loss) return;
    this.order = { ...this.order, identity, env: { ...this.order.env, ...env }, deferred: false };
    this.chips = visibleChips(this.order);
    this.peers = peers;
    this.#context.emit({ type: 'processAssigned', process: this });
    if (this.status.state === 'waiting') this.#run();
  }

  signal(signal: StopSignal): void {
    this.wasSignalled = true;
    this.#context.emit({ type: 'signalled', process: this, signal });
    if (signal === 'SIGKILL') return this.#stop('signal', SIGKILL_CODE);
    const { clock, dice } = this.#context;
    const shutdownMs = this.status.state === 'running' ? this.program.shutdownMs : 0;
    if (this.#terminating || shutdownMs === null) return;
    this.#terminating = true;
    // A program that saves its state and exits 0 has still not finished.
    clock.after(shutdownMs, () => this.#stop('signal', dice.pick([0, SIGTERM_CODE])));
  }

  crash(cause: 'chip' | 'peer', origin: PodProcess = this): void {
    this.#stop(cause, this.#context.dice.pick(CRASH_CODES), origin);
  }

  finish(): void {
    this.#stop('finished', 0);
  }

  loseLease(): void {
    this.#stop('lease', SIGKILL_CODE);
  }

  loseFolder(): void {
    this.loss ??= { folderLost: true, ...(this.order.deferred && { stranded: true }) };
    this.#publish(this.status);
  }

  losePower(): void {
    this.#stop('power', null);
    this.#vanish();
  }

  /** Sticks it in a driver: once stopped it executes nothing, but will not go. Returns how to free it, which tells whether it was stuck. */
  makeUnkillable(): (() => boolean) | null {
    if (this.#unkillable) return null;
    this.#unkillable = true;
    return () => {
      this.#unkillable = false;
      if (this.ending) this.#vanish();
      return this.#wasStuck;
    };
  }

  #run(): void {
    if (this.ending) return;
    if (this.frozen) return void this.#postponed?.push(() => this.#run());
    const { clock, dice } = this.#context;
    const { runMs, bugChance, crashesAtStart } = this.program;
    const hasLoaded = this.order.preload || !this.order.deferred;
    if (crashesAtStart && hasLoaded) return this.#stop('bug', 1);
    if (this.order.deferred) return this.#publish({ state: 'waiting', exit: null });
    this.runningSince = clock.now();
    this.#publish({ state: 'running', exit: null });
    if (runMs !== null) clock.after(runMs + dice.between(0, 500), () => this.finish());
    if (dice.chance(bugChance)) clock.after(dice.spread(5, 20_000), () => this.#stop('bug', dice.pick(CRASH_CODES)));
  }

  #stop(cause: Cause, code: number | null, origin: PodProcess = this): void {
    if (this.ending) return;
    const needsNoPart = cause === 'power' || (cause === 'signal' && code === SIGKILL_CODE);
    if (this.frozen && !needsNoPart) return void this.#postponed?.push(() => this.#stop(cause, code, origin));
    const { clock, dice } = this.#context;
    const exit: PodExit = {
      cause: cause === 'lease' ? 'disconnected' : cause === 'power' ? 'vanished' : 'exited',
      code,
      logTail: CRASH_CODES.some((each) => each === code) ? 'RuntimeError: the step failed\n' : '',
    };
    this.#exit = exit;
    this.ending = { at: clock.now(), cause, origin };
    this.#context.emit({ type: 'processStopped', process: this });
    clock.after(dice.spread(1, 200), () => {
      if (!this.#unkillable) return this.#vanish();
      this.#wasStuck = !this.gone;
      // A killed command that is stuck records no exit; one that exited has only left a stuck child.
      if (code !== SIGKILL_CODE || cause === 'lease')
        clock.after(EARLY_EXIT_MS, () => this.#publish({ state: 'running', exit }));
    });
  }

  #vanish(): void {
    if (this.gone) return;
    this.#publish({ state: 'ended', exit: this.#exit });
    this.#context.emit({ type: 'processGone', process: this });
  }

  #publish(status: RunStatus): void {
    if (this.gone) return;
    this.status = { ...status, ...this.loss };
    this.onStatus?.();
  }
}
