import { Engine, type EngineOptions } from './engine.ts';
import { futureTimesBroughtBack } from './facts/clock.ts';
import { foreignJobsUnseen } from './facts/foreign.ts';
import { updateHost } from './facts/host.ts';
import { HostMonitor } from './host-monitor.ts';
import { ProcessRuntime } from './process/process-runtime.ts';
import type { Provisioning } from './slices/provisioning.ts';
import { SliceDriver } from './slices/slice-driver.ts';
import { Stocktaker } from './slices/stocktaker.ts';

/** The coordinator without its sockets: what the server and the simulator both run. */
export interface ControlPlane {
  readonly engine: Engine;
  readonly hosts: HostMonitor;
  readonly agents: ProcessRuntime;
  readonly stocktaker: Stocktaker;
  stop(): void;
}

export function startControlPlane(options: EngineOptions & { provisioning?: Provisioning | undefined }): ControlPlane {
  const engine = new Engine(options);
  const hosts = new HostMonitor(engine, options);
  const agents = new ProcessRuntime(engine, hosts, options);
  engine.attach(agents);
  const slices = new SliceDriver(engine, options);
  const stocktaker = new Stocktaker(engine, options);
  for (const driver of [slices, stocktaker]) engine.drive(driver);
  for (const { id, node } of engine.fleet.hosts.values()) {
    if (node) engine.report(`forget node ${id}`, updateHost(id, { node: undefined }));
  }
  engine.report('mend stored times', futureTimesBroughtBack);
  engine.report('doubt foreign jobs', foreignJobsUnseen);
  // Before anyone can ask, so that no host is shown as ready on the word of an earlier coordinator.
  engine.flush();
  return {
    engine,
    hosts,
    agents,
    stocktaker,
    stop() {
      slices.stop();
      stocktaker.stop();
      hosts.stop();
      engine.stop();
    },
  };
}
