// The programs that start a process for each chip by themselves.

/**
 * The names of the processes that a graceful stop passes over, as they would kill their ranks early or signal their
 * helpers too. torchrun renames itself `pt_elastic`, also inside other launchers. Linux cuts a name at 15 characters.
 */
export const LAUNCHER_PROCESSES = [
  ...['pt_elastic', 'torchrun', 'accelerate', 'accelerate-laun', 'deepspeed', 'msrun'],
  ...['mpirun', 'mpiexec', 'prterun', 'orterun', 'timeout', 'dumb-init', 'tini', 'docker-init', 'catatonit'],
  // As `unbuffer` runs. Its end would hang up its program's terminal.
  ...['expect', 'tclsh', 'tclsh8.6'],
];

const LAUNCHER =
  /^(torchrun|torch\.distributed\.(?:run|launch)|accelerate(?: |\.commands\.)launch|deepspeed|msrun|mpirun|mpiexec|(?:llamafactory-cli|lmf|axolotl|xtuner) train|(?:swift|megatron) (?:pt|sft|rlhf)|trl|tune run|fabric run|vllm serve)(?: |$)/;
/** These pass torchrun a port of their own, or no peers at all, unless it has a rendezvous endpoint. */
const IGNORES_MASTER_PORT = /^(accelerate|axolotl|trl|tune)\b/;
const BEFORE_PROGRAM = /^((ba|da|z)?sh|exec|env|python[\d.]*|uv|poetry|pixi|run)$/;
const WORDS_READ = 32;

/** The launcher that a command starts with: directly, as Python's module, or at the start of a shell's script. */
export function launcherOf(command: readonly string[]): string | undefined {
  const words = wordsOf(command);
  const at = words.findIndex((word) => !BEFORE_PROGRAM.test(nameOf(word)) && !/^(-|\w+=)/.test(word));
  return at < 0 ? undefined : LAUNCHER.exec(`${nameOf(words[at] ?? '')} ${words[at + 1] ?? ''}`)?.[1];
}

/** Such a torchrun meets no other pod's, and yet waits for `PET_NNODES` of them. */
export function isStandaloneTorchrun(command: readonly string[]): boolean {
  if (!launcherOf(command)?.startsWith('torch')) return false;
  const words = wordsOf(command);
  const flags = words.slice(0, words.findIndex((word) => word.endsWith('.py')) + 1 || undefined);
  return flags.includes('--standalone') && !flags.some((flag) => /^(--nn|PET_NNODES=)/.test(flag));
}

function wordsOf(command: readonly string[]): string[] {
  return command.slice(0, WORDS_READ).flatMap((word) => word.trim().split(/\s+/, WORDS_READ));
}

function nameOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}

export function needsRendezvousEndpoint(command: readonly string[]): boolean {
  return IGNORES_MASTER_PORT.test(launcherOf(command) ?? '');
}
