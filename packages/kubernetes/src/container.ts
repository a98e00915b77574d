// The container that runs a pod's program.
import type { V1Container, V1EnvVar, V1Lifecycle, V1Probe } from '@kubernetes/client-node';
import { commandOf } from '@muster/agents';
import type { PodRecord } from '@muster/fleet';
import { demandOf, LAUNCHER_PROCESSES, type Readiness, type Recovery, type Template } from '@muster/model';
import { isAscend } from './chips.ts';
import gracefulStopScript from './graceful-stop.sh';

export const SETUP_FOLDER = '/run/muster/setup';

/** Runs `$MUSTER_SETUP` in a function, as vendors' scripts take any arguments as their own, and becomes the command. */
const AFTER_SETUP = `muster_setup() { eval "$MUSTER_SETUP"; }
trap '{ status=$?; set +x; } 2>/dev/null; echo "muster: setup ended with status $status; the command was not started" >&2; exit $((status ? status : 1))' EXIT
muster_setup
{ muster_status=$?; set +x; } 2>/dev/null
case $muster_status in 0) ;; *) exit "$muster_status" ;; esac
trap - EXIT
export PWD
(umask 077 && export -p >${SETUP_FOLDER}/environment)
true >${SETUP_FOLDER}/done
exec "$@"`;
const IN_BASH = 'exec "$(command -v bash || echo sh)" -c "$0" muster "$@"';
const IN_BASH_IF_THERE = ['sh', '-c', IN_BASH];
const AS_SETUP_LEFT = `. ${SETUP_FOLDER}/environment 2>/dev/null; cd "$PWD"; exec "$@"`;
/** Only the shell that ran the setup is sure to read what that wrote. */
const JOIN = `[ -r ${SETUP_FOLDER}/environment ] || exec sh -c 'exec "$@"' muster "$@"; ${IN_BASH}`;
/** Every pod carries it, so it goes without its comments. */
const GRACEFUL_STOP = gracefulStopScript.replace(/^ *(#.*\n|\n)?/gm, '');
const HOLD_PLACE = ['sh', '-c', 'trap "exit 0" TERM; sleep 2147483647 & wait'];

/** Kubernetes would expand `$(NAME)` and shorten `$$`, which a process host leaves alone. */
export function verbatim(text: string): string {
  return text.replace(/\$(?=[$(])/g, '$$$$');
}

export function variablesOf(env: Record<string, string>): V1EnvVar[] {
  return Object.entries(env).map(([name, value]) => ({ name, value: verbatim(value) }));
}

/** The template's fields laid over the podTemplate's first container. */
export function mainContainer(template: Template, pod: PodRecord, chipResource: string | null): V1Container {
  const { setup, readiness } = template;
  const { command } = commandOf(template);
  const { resources, ...given } = (template.podTemplate?.spec?.containers?.[0] ?? {}) as Partial<V1Container>;
  const { milliCpu, memoryMiB } = demandOf({ ...template, podTemplate: undefined });
  const chips = chipResource && pod.chips.length > 0 ? { [chipResource]: String(pod.chips.length) } : {};
  const words = setup === undefined ? command : [...IN_BASH_IF_THERE, AFTER_SETUP, ...command];
  return {
    name: isAscend(chipResource) && pod.chips.length > 0 ? 'ascend' : 'main',
    // This is how an incident gets the end of the log.
    terminationMessagePolicy: 'FallbackToLogsOnError',
    ...given,
    image: template.image ?? given.image,
    workingDir: template.workingDir ?? given.workingDir,
    ...(words.length > 0 && { command: words.map(verbatim) }),
    ...(readiness && { readinessProbe: probeOf(readiness, pod.port) }),
    ...(setup !== undefined && {
      startupProbe: {
        exec: { command: ['sh', '-c', `test -e ${SETUP_FOLDER}/done`] },
        periodSeconds: 1,
        failureThreshold: 2 ** 31 - 1,
      },
    }),
    resources: {
      ...resources,
      requests: {
        ...resources?.requests,
        ...(milliCpu > 0 && { cpu: `${milliCpu}m` }),
        ...(memoryMiB > 0 && { memory: `${memoryMiB}Mi` }),
        ...chips,
      },
      limits: { ...resources?.limits, ...chips },
    },
  };
}

/** Runs a command beside the program, with the variables and in the folder that `setup` left. */
export function inEnvironment(command: string[]): string[] {
  return ['sh', '-c', JOIN, AS_SETUP_LEFT, ...command];
}

/** Adds the hook that sends the job's signal. The kubelet expands nothing in it, and goes on as usual if it fails. */
export function lifecycleOf({ lifecycle }: V1Container, recovery: Recovery): V1Lifecycle | undefined {
  const mayGetGrace = recovery.graceSeconds > 0 && (recovery.mode === 'grace' || recovery.onSubHealth === 'graceExit');
  if (!mayGetGrace || lifecycle?.preStop) return lifecycle;
  const signal = recovery.signal.slice('SIG'.length);
  const command = ['sh', '-c', GRACEFUL_STOP, 'muster-stop', signal, ...LAUNCHER_PROCESSES];
  return { ...lifecycle, preStop: { exec: { command } } };
}

/** Holds the same resources and has pulled the same image, but runs nothing. */
export function placeholderFor({ name, image, imagePullPolicy, resources, securityContext }: V1Container): V1Container {
  return { name, image, imagePullPolicy, resources, securityContext, command: HOLD_PLACE };
}

function probeOf({ exec, tcp, http, periodSeconds, timeoutSeconds }: Readiness, ownPort: number): V1Probe {
  return {
    exec: exec && { command: exec.map(verbatim) },
    tcpSocket: tcp && { port: tcp.port ?? ownPort },
    httpGet: http && { port: http.port ?? ownPort, path: http.path },
    periodSeconds: Math.ceil(periodSeconds),
    timeoutSeconds: Math.ceil(timeoutSeconds),
    failureThreshold: 1,
  };
}
