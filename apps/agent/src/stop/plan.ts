// Who is sent a graceful stop's signal: the programs that must save, and neither their helpers nor what started them.
// The plan is made again as processes end, so whatever was passed over has its turn later.
import type { ProcessId } from '../process/process-table.ts';

export interface Member extends ProcessId {
  name: string;
  kind: 'shell' | 'launcher' | 'program';
  /** Whether it has a handler for the signal. */
  catches: boolean;
  ignores: boolean;
  /** Whether it had one when it was sent the signal. It is then saving, and its children are its own business. */
  told: boolean;
  /** Started by a shell with `&`. */
  inBackground: boolean;
  children: Member[];
}

export interface StopPlan {
  /** Whether the signal is, or has been, for a process that catches it. */
  saves: boolean;
  /** Parents first, so that a script does not go on to its next line. */
  signal: Member[];
  /** Shells above a program that saves. They would run their exit traps under it, or their next line after it. */
  freeze: Member[];
  /** Launchers whose ranks save. One that sees a rank fail ends the others, so it must be frozen then. */
  guard: Member[];
  /** Launchers with no rank left to save. Asked, they would print a traceback or wait for other hosts. */
  kill: Member[];
}

const NOTHING: StopPlan = { saves: false, signal: [], freeze: [], guard: [], kill: [] };

/** `command` is the pod's own while it runs. The other `roots` have lost their parents, as daemons do. */
export function planStop(roots: Member[], command: Member | undefined): StopPlan {
  const own = command && planFor(command);
  return own?.saves ? own : planForSiblings(roots);
}

/** Those that save go first, as the rest may be serving them: `tee` at the end of a pipeline, say. */
function planForSiblings(members: Member[]): StopPlan {
  const all = members.map(planFor);
  const saving = all.filter(({ saves }) => saves);
  const plans = saving.length > 0 ? saving : all;
  return {
    saves: saving.length > 0,
    signal: plans.flatMap(({ signal }) => signal),
    freeze: plans.flatMap(({ freeze }) => freeze),
    guard: plans.flatMap(({ guard }) => guard),
    kill: plans.flatMap(({ kill }) => kill),
  };
}

function planFor(member: Member): StopPlan {
  if (member.told) return { ...NOTHING, saves: true };
  const below = planForSiblings(programsOf(member));
  if (!below.saves) {
    if (member.kind === 'launcher') return { ...below, kill: [member, ...below.kill] };
    return { ...below, saves: member.catches, signal: [member, ...below.signal] };
  }
  if (member.kind === 'shell') return member.ignores ? below : { ...below, freeze: [member, ...below.freeze] };
  return { ...below, guard: [member, ...below.guard] };
}

/** The children that the member only started, as opposed to its helpers. */
function programsOf({ kind, name, catches, children }: Member): Member[] {
  if (kind === 'launcher') return children;
  return children.filter((child) => {
    if (hasLauncher(child)) return true;
    // A script with a trap passes the signal on to its background as it sees fit, but hears nothing during a command.
    if (kind === 'shell') return !catches || !child.inBackground;
    // As after `torch.multiprocessing.spawn`, whose ranks are interrupted if their parent dies.
    return !catches && child.name === name && (child.catches || child.told);
  });
}

function hasLauncher({ kind, children }: Member): boolean {
  return kind === 'launcher' || children.some(hasLauncher);
}
