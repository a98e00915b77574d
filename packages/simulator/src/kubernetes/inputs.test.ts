// How uploads, secrets and progress are provided for on Kubernetes, and what is said when they cannot be.
import { injectFault, setSecret } from '@muster/api';
import { RUNTIMES } from '@muster/fleet';
import { ApiError } from '@muster/kubernetes';
import { expect, test } from 'vitest';
import { Rig } from '../../../../test/support/rigs/rig.mjs';
import { Dice, seededRandom } from '../random.ts';
import { manifestOf } from '../requests.ts';
import { stage } from '../test-stage.mjs';
import { ChipsRig } from './chips-rig.mjs';
import { Cluster } from './cluster.ts';

const UPLOAD = 'a'.repeat(64);
const secretEnv = { TOKEN: 'hub' };
/** The simulated kubelet waits for no Secret, so this keeps the pod from starting. */
const WAITING = {
  image: 'trainer',
  podTemplate: { spec: { volumes: [{ name: 'none', configMap: { name: 'none' } }] } },
};

type Created = { metadata: { name: string; ownerReferences: { uid: string }[] } };

async function setUp() {
  const secrets = { created: [] as Created[], refusal: undefined as ApiError | undefined };
  class WithKey extends Cluster {
    override startPlane(options: Parameters<Cluster['startPlane']>[0]) {
      return super.startPlane({ ...options, openSecret: ({ sealed }) => (sealed === 'lost' ? undefined : sealed) });
    }
  }
  const cluster = new WithKey(new Dice(seededRandom(1)), {
    api: (client) => ({
      ...client,
      call: async (method, path, call) => {
        if (!path.includes('/secrets')) return client.call(method, path, call);
        if (secrets.refusal) throw secrets.refusal;
        return secrets.created.push({ method, ...(call!.body as Created) } as Created) as never;
      },
    }),
  });
  const play = await stage(cluster);
  const setHub = (value: string) => play.ask(setSecret({ namespace: 'default', name: 'hub' }, value));
  await setHub('the-value');
  const trouble = () => [...cluster.stored.pods.values()][0]?.trouble;
  const pods = () => cluster.server.objects.list('pods');
  return { ...play, cluster, secrets, setHub, trouble, pods };
}

test("a secret's value goes only into a Secret that its pod owns", async () => {
  const { submit, until, pass, secrets, pods } = await setUp();
  await submit({ ...WAITING, secretEnv: { MASTER_ADDR: 'hub' } });
  const { metadata, ...secret } = await until(() => secrets.created[0]);
  await pass(10_000);
  const [pod] = pods();
  expect(secrets.created).toHaveLength(1);
  expect(secret).toEqual({ method: 'POST', immutable: true, stringData: { MASTER_ADDR: 'the-value' } });
  expect(metadata.ownerReferences).toMatchObject([{ kind: 'Pod', uid: pod.metadata!.uid }]);
  const [{ env, terminationMessagePolicy }] = pod.spec!.containers;
  expect(env!.filter(({ name }) => name.endsWith('MASTER_ADDR'))).toEqual([
    { name: 'MASTER_ADDR', valueFrom: { secretKeyRef: { name: metadata.name, key: 'MASTER_ADDR' } } },
    { name: 'PET_MASTER_ADDR', value: '$(MASTER_ADDR)' },
  ]);
  expect(terminationMessagePolicy).toBe('File');
  expect(JSON.stringify(pod)).not.toContain('the-value');
});

test('a lost key and a missing permission are named on the pod until they are mended', async () => {
  const { submit, until, secrets, setHub, trouble } = await setUp();
  await setHub('lost');
  secrets.refusal = new ApiError(403, 'cannot create resource "secrets"');
  await submit({ ...WAITING, secretEnv });
  await until(() => trouble() === 'cannot get its secrets: secret hub cannot be decrypted; set it again');
  await setHub('again');
  await until(() => trouble() === 'cannot get its secrets: cannot create resource "secrets"');
  secrets.refusal = undefined;
  await until(() => !trouble()?.includes('secrets'));
  expect(secrets.created).toMatchObject([{ stringData: { TOKEN: 'again' } }]);
});

test("a spare's placeholder has no inputs, and the pod that takes its place has all", async () => {
  const { cluster, ask, submit, until, pods, secrets } = await setUp();
  const inputs = { image: 'trainer', upload: UPLOAD, secretEnv, progress: { timeoutSeconds: 600 } };
  await submit(inputs, { spares: 1 });
  const spare = await until(() => [...cluster.stored.pods.values()].find(({ state }) => state === 'waiting'));
  const objectOf = (name: string) => pods().find(({ metadata }) => metadata!.name!.endsWith(name));
  expect(JSON.stringify(objectOf('placeholder')!.spec)).not.toMatch(/muster-upload|TOKEN|PROGRESS/);

  const rank = [...cluster.stored.pods.values()].find(({ kind }) => kind === 'rank')!;
  await ask(injectFault(rank.host, { chip: rank.chips[0], code: '80E01801' }));
  const promoted = await until(
    () => cluster.stored.pods.get(spare.id)?.kind === 'rank' && objectOf(cluster.stored.pods.get(spare.id)!.name),
  );
  expect(promoted.spec).toMatchObject({
    initContainers: [{ name: 'muster-upload', args: [UPLOAD] }],
    containers: [{ workingDir: '/run/muster/pod/work' }],
  });
  await until(() => secrets.created.some(({ metadata }) => metadata.ownerReferences[0].uid === promoted.metadata.uid));
});

test("a podTemplate cannot name another pod's Secret", () => {
  const volumes = [{ name: 'theirs', secret: { secretName: 'muster-secret-env-0123' } }];
  const template = { image: 'trainer', podTemplate: { spec: { volumes } } };
  expect(() => manifestOf('Job', { name: 'peek' }, { template })).toThrow('muster-secret-env-');
});

test.each([
  [
    'a Kubernetes Secret is only for those who could print that',
    { secret: { secretName: 'own' } },
    /needs a token with root/,
  ],
  ['none is for every reader', { emptyDir: {} }, /^kept$/],
])('the kept log of a deleted pod that had %s', async (_title, source, forViewer) => {
  const rig = await ChipsRig.withNodes(['a'], {
    briefs: { tell() {}, reaches: () => false, readLog: async () => ({ base64: 'kept' }) },
  });
  await rig.run('train', { podTemplate: { spec: { volumes: [{ name: 'data', ...source }] } } });
  const object = rig.objectOf('train');
  await rig.admit(object, ['GPU-0']);
  const read = (mayReadSecrets: boolean) =>
    rig.runtime
      .readLog(rig.plane.engine.fleet.pods.get(object.metadata.labels['muster.dev/pod-id']), 0, mayReadSecrets)
      .then(
        ({ base64 }) => base64,
        ({ message }) => message,
      );
  expect(await read(false)).toBe('kept');
  rig.objects.deletePod(rig.objects.get('pods', object.metadata), 30);
  await rig.end(object);
  expect([await read(true), await read(false)]).toEqual(['kept', expect.stringMatching(forViewer)]);
});

test.each([
  [{ upload: UPLOAD }, { agentLevel: 3 }, 'with an agent too old for upload on Kubernetes'],
  [{ progress: { timeoutSeconds: 5 } }, { cannotFreeze: true }, 'with an agent that is not root, which progress needs'],
])('%j is kept off a node whose agent has %j', async (template, facts, reason) => {
  const rig = await Rig.start({ a: { facts: { kubernetesNode: 'a', ...facts } } });
  const host = rig.plane.engine.fleet.hosts.get('a');
  const why = (fields: object) =>
    RUNTIMES.kubernetes.whyCannotRun(
      host,
      manifestOf('Job', { name: 'x' }, { template: { image: 'i', ...fields } }).spec as never,
    );
  expect([why(template), why({})]).toEqual([expect.stringContaining(reason), null]);
});
