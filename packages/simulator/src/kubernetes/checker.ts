import type { V1DeleteOptions } from '@kubernetes/client-node';
import type { Checker } from '../checkers/checker.ts';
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

  server.onWrite.push((request) => {
    if (request.plural === 'pods' && request.method === 'POST') checkCreate(request.body as Pod);
    if (request.plural === 'pods' && request.method === 'DELETE') checkDelete(request);
  });

  return {
    observe(event) {
      if (event.type === 'committed') ordersOfAgents.observe?.(event);
      if (event.type !== 'processStarted') return;
      const { id, name, order } = event.process;
      const key = `${id} ${order.deferred}`;
      if (started.has(key)) fail(`${name} was started twice`);
      started.add(key);
    },
  };
};
