import { HostMonitor, type MarkOptions, type OpenSecret, ProcessRuntime } from '@muster/agents';
import { CalendarKeeper, Engine, type EngineOptions } from '@muster/engine';
import { hostUpdated } from '@muster/health';
import { InventorySync, type Provisioning, SliceDriver } from '@muster/providers/slices';
import { foreignJobsUnseen } from './foreign-facts.ts';

/** The coordinator without its sockets: what the server and the simulator both run. */
export interface ControlPlane {
  readonly engine: Engine;
  readonly hosts: HostMonitor;
  readonly agents: ProcessRuntime;
  readonly inventory: InventorySync;
  stop(): void;
}

export function startControlPlane(
  options: EngineOptions &
    MarkOptions & {
      /** Without it, no pod that needs a secret can start. */
      openSecret?: OpenSecret;
      provisioning?: Provisioning | undefined;
    },
): ControlPlane {
  const engine = new Engine(options);
  const calendar = new CalendarKeeper(engine, options.clock);
  const hosts = new HostMonitor(engine, options);
  const agents = new ProcessRuntime(engine, { monitor: hosts, calendar }, options);
  engine.attach(agents);
  const slices = new SliceDriver(engine, options);
  const inventory = new InventorySync(engine, options);
  for (const driver of [slices, inventory]) engine.drive(driver);
  for (const { id, node } of engine.fleet.hosts.values()) {
    if (node) engine.report(`forget node ${id}`, hostUpdated(id, { node: undefined }));
  }
  engine.report('doubt foreign jobs', foreignJobsUnseen());
  // Before anyone can ask, so that no host is shown as ready on the word of an earlier coordinator.
  engine.flush();
  return {
    engine,
    hosts,
    agents,
    inventory,
    stop() {
      slices.stop();
      inventory.stop();
      hosts.stop();
      calendar.stop();
      engine.stop();
    },
  };
}
