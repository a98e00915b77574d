import type { Machine } from '../machine.ts';
import type { Fault } from './faults.ts';

const SWITCHES = '/proc/driver/nvidia-nvswitch/devices';
/** The kernel keeps 15 characters of a process's name. */
const DAEMON = 'nv-fabricmanage';
const SEARCH_EVERY_MS = 5000;

/** Looks for the daemon without which CUDA does not start on a host that has NVSwitches of its own. */
export class FabricManager {
  faults: Fault[] = [];
  readonly #machine: Machine;
  #pid: string | undefined;
  #searchAtMs = -Infinity;

  constructor(machine: Machine) {
    this.#machine = machine;
  }

  look(nowMs: number): void {
    if (this.#pid === undefined ? nowMs < this.#searchAtMs : this.#nameOf(this.#pid) === DAEMON) return;
    this.#searchAtMs = nowMs + SEARCH_EVERY_MS;
    // Whoever sees the kernel's threads sees every process. A container, or a user under `hidepid`, does not.
    const canTell = this.#machine.names(SWITCHES).length > 0 && this.#nameOf('2') === 'kthreadd';
    const pids = canTell ? this.#machine.names('/proc').filter((name) => /^\d+$/.test(name)) : [];
    this.#pid = pids.find((pid) => this.#nameOf(pid) === DAEMON);
    this.faults = canTell && this.#pid === undefined ? [{ code: 'FABRIC_MANAGER_DOWN' }] : [];
  }

  #nameOf(pid: string): string | undefined {
    return this.#machine.text(`/proc/${pid}/comm`)?.slice(0, DAEMON.length);
  }
}
