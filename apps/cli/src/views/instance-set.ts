import type { InstanceSet } from '@muster/model';
import { templateFields } from './template.ts';
import { age, type Columns, fields, section, tableOf, type View, withReason } from './view.ts';

const instanceColumns = ({ status }: InstanceSet): Columns<InstanceSet['status']['instances'][number]> => ({
  JOB: ({ job }) => job,
  PHASE: ({ phase }) => phase,
  UPDATED: ({ revision }) => (revision === status.revision ? 'yes' : 'no'),
  ENDPOINT({ index }) {
    const endpoint = status.endpoints.find((each) => each.index === index);
    return endpoint ? `${endpoint.address}:${endpoint.port}` : '-';
  },
  REASON: ({ reason }) => reason,
});

export const instanceSetView: View<InstanceSet> = {
  columns: {
    READY: ready,
    UPDATED: ({ status }) => status.updated,
    REPLICAS: ({ spec }) => spec.replicas,
    AGE: age,
    REASON: ({ status }) => status.reason,
  },
  summary: (set) => withReason(`${ready(set)} ready, ${set.status.updated} updated`, set.status.reason),
  describe: (set) => [
    ...fields(set, {
      Service: set.spec.service,
      Role: set.spec.role,
      Ready: ready(set),
      Reason: set.status.reason,
      Replicas: set.spec.replicas,
      ...templateFields(set.spec.template, `${set.spec.template.chips} a pod`),
    }),
    ...section('Instances', tableOf(instanceColumns(set), set.status.instances)),
  ],
  wait: {
    states: ['Ready', 'Changing'],
    byDefault: 'Ready',
    statesOf: ({ spec, status }) =>
      [status.ready, status.updated, status.instances.length].every((amount) => amount === spec.instances)
        ? ['Ready']
        : ['Changing'],
  },
};

function ready({ spec, status }: InstanceSet): string {
  return `${status.ready}/${spec.instances}`;
}
