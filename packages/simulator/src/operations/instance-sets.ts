// What users do with instance sets.
import { instanceSetView } from '@muster/api';
import { currentPods, type FleetView, hasEnded, type InstanceSetRecord, qualifiedName } from '@muster/fleet';
import { instanceName, limitOf } from '@muster/model';
import { type Activity, onAny, randomJobSpec, rowsOf } from '../activity.ts';
import { applySpec, defaultKeyOf, deleteNamed } from '../requests.ts';
import { commandOf, programOf, SERVER } from '../world/program.ts';
import type { World } from '../world/world.ts';

const SET_NAMES = 2;
const sets = rowsOf('instanceSets');

export const SET_WORKLOAD: readonly Activity[] = [
  { name: 'create instance set', weight: 2.5, perform: createSet },
  { name: 'scale instance set', weight: 1, perform: onAny(sets, scaleSet) },
  { name: 'update instance set', weight: 1.5, perform: onAny(sets, updateSet) },
  { name: 'delete instance set', weight: 0.4, perform: onAny(sets, deleteSet) },
];

function randomSpec(world: World, instances: number): object {
  const { dice } = world;
  // Small servers mostly, so that there are ready instances for a rollout or a drain to keep.
  const job = randomJobSpec(dice, dice.chance(0.8) ? SERVER : {});
  const mayLead = job.spares === 0 && !job.template.preload;
  return world.fit({
    ...job,
    replicas: dice.pick([1, 1, 2]),
    instances,
    maxUnavailable: dice.pick([1, 2, '25%']),
    leaveSeconds: dice.pick([0, 2]),
    leader: mayLead && dice.chance(0.5) ? { command: commandOf(SERVER), readiness: { tcp: {} } } : undefined,
  });
}

function createSet(world: World): boolean {
  const name = `set-${world.dice.between(1, SET_NAMES)}`;
  if (world.stored.instanceSetsByName.has(defaultKeyOf(name))) return false;
  return apply(world, name, randomSpec(world, world.dice.between(1, 3)));
}

function scaleSet(world: World, { name, spec }: InstanceSetRecord): boolean {
  return apply(world, name, { ...spec, instances: world.dice.between(0, 4) });
}

function updateSet(world: World, { name, spec }: InstanceSetRecord): boolean {
  return apply(world, name, randomSpec(world, spec.instances));
}

function apply(world: World, name: string, spec: object): boolean {
  const find = (fleet: FleetView): InstanceSetRecord | undefined => fleet.instanceSetsByName.get(defaultKeyOf(name))[0];
  return applySpec(world, { kind: 'InstanceSet', name }, { ...spec, service: name }, find);
}

export function deleteSet(world: World, { id, namespace, name }: InstanceSetRecord): boolean {
  return deleteNamed(world, { kind: 'InstanceSet', namespace, name }, (fleet) => !fleet.instanceSets.get(id));
}

/** Instances that end by themselves are replaced for ever, so their set cannot settle until someone corrects it. */
export function mendSet(world: World, { id, name, spec }: InstanceSetRecord): void {
  for (const job of world.stored.jobsBySet.get(id)) {
    const isBlamed = world.stored.incidentsByJob.get(job.id).some(({ blame }) => blame === 'Job');
    if (isBlamed)
      deleteNamed(world, { kind: 'Job', namespace: job.namespace, name: job.name }, (fleet) => !fleet.jobs.get(job.id));
  }
  const { runMs, bugChance, crashesAtStart } = programOf(spec.template);
  if (runMs !== null || bugChance > 0 || crashesAtStart)
    apply(world, name, { ...spec, template: { ...spec.template, command: commandOf(SERVER) } });
}

/** That each instance really runs, or has no room, is checked as for any job. */
export function whySetUnsettled({ stored, processes }: World, set: InstanceSetRecord): string | null {
  const { name, spec } = set;
  const { ready, instances } = instanceSetView(stored, set).status;
  // A user's edit of an instance that has just gone makes a plain job, which then has its name.
  const taken = [...Array(spec.instances).keys()]
    .flatMap((index) => stored.jobsByName.get(qualifiedName({ ...set, name: instanceName({ ...spec, index }) })))
    .filter(({ instance }) => !instance);
  if (instances.length + taken.length !== spec.instances)
    return `${name} has ${instances.length} of ${spec.instances} instances`;
  const isStalled = spec.instances - ready >= limitOf(spec, spec.instances);
  for (const job of stored.jobsBySet.get(set.id)) {
    const isReady = instances.some((each) => each.job === job.name && each.ready);
    if (hasEnded(job) || !(isReady || job.queued)) return `${job.name} neither serves nor waits for room`;
    const isOld = currentPods(stored, job).some(({ id, rank }) => {
      const { command } = (rank === 0 && spec.leader) || spec.template;
      return processes.get(id)?.order.command.join() !== command?.join();
    });
    if (isOld && !(isReady && isStalled)) return `${job.name} still runs an old template`;
  }
  return null;
}
