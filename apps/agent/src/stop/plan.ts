// Who is sent a graceful stop's signal: the programs that must save, and neither their helpers nor what started them.
// The plan is made again as processes end, so whatever was passed over has its turn later.
import type { ProcessId } from '../process/process-table.ts';

export interface Member extends ProcessId {
  name: string;
  kind: 'shell' | 'launcher' | 'program';
  /** Whether it has a handler for the signal. */
  catches: boolean;
  /** Whether it has one for SIGUSR1 or SIGUSR2, which a script's trap may send instead. */
  catchesUserSignal: boolean;
  ignores: boolean;
  /** For a shell: whether that handler is a trap for this very signal, which may pass it on. */
  traps: boolean;
  /** It was sent the signal, and lives. It is then saving, and its children are its own business. */
  told: boolean;
  /** Started by a shell with `&`. */
  inBackground: boolean;
  frozen: boolean;
  /** What it has open, by descriptor. */
  files: string[];
  children: Member[];
}

export interface StopPlan {
  /** Whether the signal is, or has been, for a process that catches it. */
  saves: boolean;
  /** Parents first, so that a script does not go on to its next line. */
  signal: Member[];
  /** Left to their shell's trap, and sent the signal only if that sends them none. */
  pause: Member[];
  /** Shells above a program that saves. They would run their exit traps under it, or their next line after it. */
  freeze: Member[];
  /** Launchers whose ranks save. One that sees a rank fail ends the others, so it must be frozen then. */
  guard: Member[];
  /** Launchers with no rank left to save. Asked, they would print a traceback or wait for other hosts. */
  kill: Member[];
}

const NOTHING: StopPlan = { saves: false, signal: [], pause: [], freeze: [], guard: [], kill: [] };

/** `command` is the pod's own while it runs. The other `roots` have lost their parents, as daemons do. */
export function planStop(roots: Member[], command: Member | undefined): StopPlan {
  const own = command && planFor(command);
  return own?.saves ? own : planForSiblings(roots);
}

/**
 * Those that save go first, as the rest may be serving them. In a pipeline that is only the first: a filter such as
 * `gzip` catches the signal too, and its end would break the pipe.
 */
function planForSiblings(members: Member[]): StopPlan {
  const planned = members.map((member) => ({ member, plan: planFor(member) }));
  const savers = planned.filter(({ plan }) => plan.saves).map(({ member }) => member);
  const filters = downstreamOf(savers, members);
  const all = planned.filter(({ member }) => !filters.has(member)).map(({ plan }) => plan);
  const saving = all.filter(({ saves }) => saves);
  const plans = saving.length > 0 ? saving : all;
  return {
    saves: saving.length > 0,
    signal: plans.flatMap(({ signal }) => signal),
    pause: plans.flatMap(({ pause }) => pause),
    freeze: plans.flatMap(({ freeze }) => freeze),
    guard: plans.flatMap(({ guard }) => guard),
    kill: plans.flatMap(({ kill }) => kill),
  };
}

function planFor(member: Member): StopPlan {
  const { kind, name, catches, catchesUserSignal, inBackground, told, children } = member;
  if (told) return { ...NOTHING, saves: true };
  if (kind === 'shell') return planForShell(member);
  const listens = catches || (inBackground && catchesUserSignal);
  // As after `torch.multiprocessing.spawn`, whose ranks are interrupted if their parent dies.
  const isSpawned = (child: Member): boolean => !listens && child.name === name && (child.catches || child.told);
  const below = planForSiblings(
    children.filter((child) => kind === 'launcher' || hasLauncher(child) || isSpawned(child)),
  );
  // `script` freezes along with its shell, and then reads no output.
  const freeze = below.freeze.filter((shell) => name !== 'script' || !children.includes(shell));
  if (below.saves) return { ...below, freeze, guard: [member, ...below.guard] };
  return kind === 'launcher' ? { ...below, kill: [member, ...below.kill] } : signalled(member, below);
}

function planForShell(shell: Member): StopPlan {
  const { catches, traps, ignores } = shell;
  // As after `exec > >(tee log)`. These must outlive the script.
  const children = shell.children.filter((child) => !feeds(shell, child));
  const below = planForSiblings(children);
  if (!below.saves) {
    // The script itself may save, with helpers in its background. It hears nothing until its command has ended.
    const isHelper = (child: Member): boolean => catches && child.inBackground && !child.frozen && !hasLauncher(child);
    const inTheWay = children.filter((child) => !isHelper(child));
    return signalled(shell, inTheWay.length === children.length ? below : planForSiblings(inTheWay));
  }
  // Its trap may send another signal, or this one, or none.
  const waits = children.every(({ inBackground }) => inBackground);
  const isDirect = below.signal.length > 0 && below.signal.every((each) => children.includes(each) && each.catches);
  if (traps && waits && isDirect && below.freeze.length + below.guard.length === 0) {
    return { ...below, signal: [shell], pause: below.signal };
  }
  return ignores || children.some((child) => takesOutputOf(shell, child))
    ? below
    : { ...below, freeze: [shell, ...below.freeze] };
}

function signalled(member: Member, below: StopPlan): StopPlan {
  return { ...below, saves: member.catches, signal: [member, ...below.signal] };
}

function downstreamOf(savers: Member[], members: Member[]): Set<Member> {
  const found = new Set<Member>();
  for (const saver of savers) {
    // In a ring of pipes, the oldest goes first.
    if (found.has(saver)) continue;
    const chain = new Set([saver]);
    for (const writer of chain) for (const member of members) if (feeds(writer, member)) chain.add(member);
    for (const member of chain) if (member !== saver) found.add(member);
  }
  return found;
}

function feeds({ files: [, stdout, stderr] }: Member, { files: [stdin] }: Member): boolean {
  return stdin !== '' && (stdin === stdout || stdin === stderr);
}

/** Were such a shell frozen, the pipe would fill and block the save. */
function takesOutputOf({ files }: Member, { files: [, stdout = ''] }: Member): boolean {
  return stdout.startsWith('pipe:') && files.includes(stdout) && stdout !== files[1] && stdout !== files[2];
}

function hasLauncher({ kind, children }: Member): boolean {
  return kind === 'launcher' || children.some(hasLauncher);
}
