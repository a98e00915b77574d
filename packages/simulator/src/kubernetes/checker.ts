import type { V1DeleteOptions } from '@kubernetes/client-node';
import type { PodRecord } from '@muster/fleet';
import { kubernetesNameOf } from '@muster/model';
import { changesTo, type Checker } from '../checkers/checker.ts';
import { checkOrders } from '../checkers/orders.ts';
import type { Cluster } from './cluster.ts';
import { isForeignPod, isPlaceholder, podIdOf } from './containers.ts';
import { hasFinalPhase, type Pod } from './objects.ts';
import type { Request } from './verbs.ts';

/** Stands in for `checkOrders`: a pod is created and deleted only as stored, starts once, and is never forced out. */
export const checkPodWrites: Checker = (world, report) => {
  const fail = (violation: string): void => report(`[promise 4] ${violation}`);
  const { server, stored } = world as Cluster;
  const ordersOfAgents = checkOrders(world, fail);
  const started = new Set<string>();
  /** By pod: those that were on their nodes when Muster found something in their way. */
  const wereBound = new Set<string>();

  function checkCreate(object: Pod): void {
    const pod = stored.pods.get(podIdOf(object));
    if (!pod || pod.stop || pod.state === 'ended') fail(`${object.metadata?.name} was created without an order`);
  }

  function checkDelete({ namespace, name, body }: Request): void {
    const { gracePeriodSeconds, preconditions } = body as V1DeleteOptions;
    const object = server.objects.get('pods', { namespace, name });
    if (!object || isForeignPod(object) || hasFinalPhase(object)) return;
    if ((preconditions?.uid ?? object.metadata?.uid) !== object.metadata?.uid) return;
    if (gracePeriodSeconds === 0) fail(`the deletion of ${name} was forced`);
    const pod = stored.pods.get(podIdOf(object));
    const makesWay = isPlaceholder(object) && pod?.owner.kind === 'Job';
    if (pod && !pod.stop && pod.state !== 'ended' && !makesWay) fail(`${name} was deleted without an order`);
  }

  function checkUnplaced(before: PodRecord | undefined, pod: PodRecord): void {
    const object = server.objects.get('pods', { namespace: pod.namespace, name: kubernetesNameOf(pod) });
    const isBound = object?.spec?.nodeName !== undefined && podIdOf(object) === pod.id;
    const isFound =
      before?.obstacle === undefined && (pod.obstacle !== undefined || (pod.neverBound && !before?.neverBound));
    if (isFound) wereBound[isBound ? 'add' : 'delete'](pod.id);
    if (pod.neverBound && !before?.neverBound && isBound && wereBound.has(pod.id))
      fail(`${pod.name} was placed again, though it had reached its node`);
  }

  server.onWrite.push((request) => {
    if (request.plural === 'pods' && request.method === 'POST') checkCreate(request.body as Pod);
    if (request.plural === 'pods' && request.method === 'DELETE') checkDelete(request);
  });

  return {
    observe(event) {
      if (event.type === 'committed') ordersOfAgents.observe?.(event);
      for (const { before, after } of changesTo('pods', event))
        if (after?.neverBound || after?.obstacle) checkUnplaced(before, after);
      if (event.type !== 'processStarted') return;
      const { id, name, order } = event.process;
      const key = `${id} ${order.deferred}`;
      if (started.has(key)) fail(`${name} was started twice`);
      started.add(key);
    },
  };
};
