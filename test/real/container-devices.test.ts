// What real engines make of the flags for chips and RDMA. The host's device files are copies of /dev/null.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type EngineBed, IMAGE } from '../beds/container-engine.mjs';
import { DockerBed } from '../beds/docker.mjs';
import { PodmanBed } from '../beds/podman.mjs';
import { job } from '../support/cluster.mjs';
import { healthyTable } from '../support/npu-smi.mjs';

const DRIVER = '/usr/local/Ascend/driver';
const FOLDERS = `${DRIVER}/lib64/common:${DRIVER}/lib64/driver`;

/** Folders are covered first, so that neither these files nor the agent's accounts are made on the machine. */
const MAKE_HOST = `mkdir /run/dev; mount -t tmpfs -o mode=755 tmpfs /run/dev
cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} /run/dev; ln -s pts/ptmx /run/dev/ptmx
for folder in pts shm; do mkdir /run/dev/$folder; mount --bind /dev/$folder /run/dev/$folder; done
mount --rbind /run/dev /dev
for folder in /usr/local /etc; do
  mkdir -p /run/{upper,work}$folder
  mount -t overlay -o lowerdir=$folder,upperdir=/run/upper$folder,workdir=/run/work$folder overlay $folder
done
mkdir -p ${DRIVER}/lib64/{common,driver} /usr/local/dcmi /dev/infiniband/by-path own; touch own/ours
printf '#!/bin/sh\\n[ "$*" = info ] && cat %s/table\\n' "$PWD" >/usr/local/bin/npu-smi; chmod 755 /usr/local/bin/npu-smi
device() { for name in "\${@:3}"; do mknod -m "$1" "/dev/$name" c 1 3; chgrp "$2" "/dev/$name"; done; }
device 660 4001 davinci{0..7} davinci_manager davinci_manager_docker dvpp_cmdlist
device 660 4002 infiniband/{uverbs0,rdma_cm}
device 600 0 infiniband/umad0`;

const LIST_DEVICES = `for file in /dev/d* /dev/infiniband/*; do
  if [ -c "$file" ]; then (true <>"$file") 2>/dev/null && echo "$file" || echo "$file closed"; fi
done`;

describe.each([
  ['Docker', DockerBed],
  ['Podman', PodmanBed],
])('in %s', (_engine, Bed) => {
  let bed: EngineBed;
  let count = 0;

  /** In a namespace whose user gets its groups from the device files. */
  async function outputOf(fields: object): Promise<string> {
    const name = `job-${count++}`;
    const manifest = job(name, { image: 'localhost/cann:1', chips: 1, recovery: { restart: 'never' }, ...fields });
    await bed.cluster.apply({ ...manifest, metadata: { name, namespace: 'vision' } });
    return (await bed.cluster.muster(['logs', '-f', name, '-n', 'vision'])).stdout;
  }

  beforeAll(async () => {
    bed = await Bed.start();
    writeFileSync(join(bed.box.dir, 'table'), healthyTable());
    await bed.sh(`${MAKE_HOST}
      ${bed.engine} import --change 'ENV PATH=/bin' --change 'ENV LD_LIBRARY_PATH=/cann' image.tar localhost/cann:1`);
    await bed.cluster.addHost('a', {
      chips: ['--vendor', 'ascend', '--dcmi', 'off', '--host-checks', 'off'],
      args: ['--pod-user', 'nobody', '--allow-mount', bed.box.dir, '--cpu', '4096'],
    });
  });
  afterAll(() => bed?.stop());

  test('a user other than root opens its own chip and the RDMA devices, and a pod without chips has none', async () => {
    const [chip, ...devices] = (await outputOf({ script: `echo $MUSTER_CHIPS; ${LIST_DEVICES}` })).trim().split('\n');
    expect(devices).toEqual([
      ...[`/dev/davinci${chip}`, '/dev/davinci_manager', '/dev/dvpp_cmdlist'],
      ...['/dev/infiniband/rdma_cm', '/dev/infiniband/umad0 closed', '/dev/infiniband/uverbs0'],
    ]);
    expect(await outputOf({ chips: 0, script: `${LIST_DEVICES}; echo $LD_LIBRARY_PATH` })).toBe('/cann\n');
  });

  test("the driver's folders join the image's library path, or the template's", async () => {
    const script = 'echo $LD_LIBRARY_PATH';
    const added = `${FOLDERS}:${DRIVER}/lib64`;
    expect(await outputOf({ script })).toBe(`${added}:/cann\n`);
    expect(await outputOf({ script, image: IMAGE })).toBe(`${added}\n`);
    expect(await outputOf({ script, env: { LD_LIBRARY_PATH: '/mine' } })).toBe(`${added}:/mine\n`);
  });

  test("a pod starts with a mount of its own at one of the driver's paths, and more cores than the machine has", async () => {
    const mounts = [{ hostPath: join(bed.box.dir, 'own'), mountPath: '/usr/local/dcmi' }];
    const script = `ls /usr/local/dcmi ${DRIVER} >/dev/stdout`;
    expect(await outputOf({ script, mounts, cpu: 4096 })).toMatch(/^.*driver:\nlib64\n\n.*dcmi:\nours\n$/);
  });
});
