import { placeGang } from '@muster/allocator';
import { applyManifests } from '@muster/api';
import { ContactLog } from '@muster/engine';
import { currentPods, Fleet, type JobRecord, type Plan, planFact, resolveSettings, type World } from '@muster/fleet';
import { judgeHost } from '@muster/health';
import { WHOLE_CHIP } from '@muster/model';
import { failJob, place } from '@muster/rescheduler';
import { seededRandom } from './random.ts';
import { defaultKeyOf, manifestOf } from './requests.ts';
import { hostArrival } from './stand-ins.ts';
import type { TraceHost, TracePod } from './traces/pack-tables.ts';

export interface Placement {
  readonly pod: string;
  /** Null if it fits nowhere. */
  readonly host: string | null;
  readonly chips: readonly number[];
}

/** The real allocator on a fleet that nothing ever leaves. A pod that does not fit when it is offered is dropped. */
export class PackingRun {
  readonly #fleet = new Fleet();
  readonly #world: World = {
    fleet: this.#fleet,
    now: 0,
    settings: resolveSettings(),
    contact: new ContactLog(0),
    random: seededRandom(1),
  };

  constructor(hosts: readonly TraceHost[]) {
    for (const fact of hosts.flatMap(hostArrival)) this.#apply(planFact(this.#world, fact));
    for (const host of this.#fleet.unjudgedHosts()) this.#apply(judgeHost(this.#world, host));
  }

  offer(pod: TracePod): Placement {
    return { pod: pod.name, ...this.place(this.submit(pod)) };
  }

  submit({ milliCpu, memoryMiB, chips, chipShare, models }: TracePod): JobRecord {
    const template = {
      command: ['true'],
      chips: (chips * chipShare) / WHOLE_CHIP,
      chipModels: models,
      cpu: `${milliCpu}m`,
      memory: memoryMiB > 0 ? `${memoryMiB}Mi` : undefined,
    };
    const name = `pod-${this.#fleet.jobs.size}`;
    const { plan } = applyManifests([manifestOf('Job', { name }, { template })])(this.#world);
    this.#apply(plan);
    const [job] = this.#fleet.jobsByName.get(defaultKeyOf(name));
    if (!job) throw new Error(`${name} was not stored`);
    return job;
  }

  /** Decides, and updates the fleet and its indexes. */
  place(job: JobRecord): Omit<Placement, 'pod'> {
    const placement = placeGang(this.#world, job);
    this.#apply(
      'plan' in placement ? place(this.#world, job, placement) : failJob(this.#world, job, 'it fits nowhere'),
    );
    const [pod] = currentPods(this.#fleet, job);
    return { host: pod?.host ?? null, chips: pod?.chips ?? [] };
  }

  #apply(plan: Plan): void {
    for (const action of plan) if (action.type === 'write') this.#fleet.apply(action);
    this.#fleet.settle();
  }
}
