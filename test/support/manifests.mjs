// A sound manifest of each kind, with most of its fields, for tests that damage them.
const manifest = (kind, name, spec) => ({
  apiVersion: 'muster.dev/v1',
  kind,
  metadata: { name, labels: { team: 'a' } },
  spec,
});

const template = {
  command: ['python', 'train.py'],
  image: 'registry.test:5000/team/train:1.10',
  mounts: [{ hostPath: '/data/./sets/', mountPath: '/data', readOnly: true }],
  env: { EPOCHS: '3' },
  secretEnv: { TOKEN: 'token' },
  workingDir: '/data',
  user: 'alice',
  readiness: { http: { path: '/ready', port: 80 } },
  ports: ['metrics'],
  chips: 8,
  chipModels: ['910B'],
  cpu: '500m',
  memory: '16Gi',
  hostSelector: { rack: 'r1' },
};
const podTemplate = {
  metadata: { annotations: { note: 'a' } },
  spec: {
    containers: [{ image: 'busybox', resources: { limits: { cpu: 1 } } }],
    tolerations: [{ operator: 'Exists' }],
  },
};

export const MANIFESTS = [
  manifest('Job', 'train', {
    replicas: 2,
    template: { ...template, progress: { file: 'step', timeoutSeconds: 60 } },
    recovery: { restart: 'pod', retries: 1 },
  }),
  manifest('Job', 'on-kubernetes', { template: { podTemplate } }),
  manifest('Job', 'on-a-slice', { template: { command: ['run'], slice: 'v5litepod-16' } }),
  manifest('InstanceSet', 'chat', { role: 'server', instances: 2, template }),
  manifest('Pool', 'warm', { capacity: { bufferMin: 2, bufferMax: 4, poolMin: 0, poolMax: 8 }, template }),
  manifest('Claim', 'mine', { pool: 'warm', release: ['warm-a'], env: { A: 'b' }, expireTime: '2099-01-02T15:04:05Z' }),
  manifest('Quota', 'team', { chips: 64, borrow: 8 }),
  manifest('ScaleGroup', 'spot', {
    zones: ['us-east5-a'],
    maxSlices: 4,
    template: { acceleratorVariant: 'v5litepod-16', capacityType: 'spot', gcp: { runtimeVersion: 'v2' } },
  }),
  manifest('HealthPolicy', 'default', {
    codes: { '80E01801': 'SeparateNPU' },
    frequency: [{ codes: ['xid-79'], count: 2, windowSeconds: 60 }],
    repair: { command: ['reset'] },
  }),
  { apiVersion: 'muster.dev/v1', kind: 'Host', metadata: { name: 'npu01', labels: { rack: 'r1' } } },
];
