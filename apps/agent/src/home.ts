// Works out the machine and the folder that this agent runs from, so that the coordinator can tell it from a copy.
import { createHash, randomUUID } from 'node:crypto';
import { existsSync, readdirSync, readlinkSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { type AgentHome, type Logger, MOST_HARDWARE_IDS, parseJson, quietly } from '@muster/model';
import * as z from 'zod';
import { attempt } from './attempt.ts';
import { readText, replaceFile } from './files.ts';
import type { HostCredential } from './host-credential.ts';
import { readBootId } from './process/process-table.ts';

const FILE = 'home.json';

const stampSchema = z.object({ device: z.string(), inode: z.string(), born: z.string() });
const savedSchema = stampSchema.extend({ folderId: z.string(), path: z.string(), lossId: z.string().optional() });
type Stamp = z.infer<typeof stampSchema>;

export class Home {
  readonly facts: AgentHome;
  readonly #logger: Logger;

  /** Before anything has made `pods/` again. */
  constructor(dataDir: string, credential: HostCredential, logger: Logger) {
    this.#logger = logger;
    const saved = savedSchema.safeParse(parseJson(readText(join(dataDir, FILE)))).data;
    const stamp = stampOf(dataDir);
    // A device's number may change with a mount, and not every file system knows when a folder was made.
    const isSame = saved?.inode === stamp.inode && (saved.born === stamp.born || saved.device === stamp.device);
    const isCopy = saved !== undefined && !isSame && saved.path !== dataDir && credential.isAlsoIn(saved.path);
    const hasLostPods = saved !== undefined && !credential.isNew && !existsSync(join(dataDir, 'pods'));
    this.facts = {
      ...readMachine('/sys'),
      bootId: readBootId(),
      pidNamespace: quietly(() => readlinkSync('/proc/self/ns/pid')) ?? '',
      // Not random, so that a disk too full to save it gives the next agent the same.
      folderId: isSame ? saved.folderId : createHash('sha256').update(`${stamp.device} ${stamp.inode}`).digest('hex'),
      path: dataDir,
      copyOf: isCopy ? saved.path : undefined,
      lossId: hasLostPods ? randomUUID() : saved?.lossId,
    };
    if (!isCopy) this.save();
  }

  get isOnDisk(): boolean {
    return existsSync(join(this.facts.path, FILE));
  }

  /** Makes the folder that is now at the path this agent's own. */
  save(): void {
    const { folderId, path, lossId } = this.facts;
    attempt(this.#logger, `write ${FILE}`, () =>
      replaceFile(join(path, FILE), JSON.stringify({ ...stampOf(path), folderId, path, lossId }), { durable: true }),
    );
  }
}

function stampOf(folder: string): Stamp {
  const { dev, ino, birthtimeNs } = statSync(folder, { bigint: true });
  return { device: String(dev), inode: String(ino), born: String(birthtimeNs) };
}

/** /etc/machine-id would not do, as a disk image carries it along. */
export function readMachine(sys: string): Pick<AgentHome, 'hardware' | 'firmwareUuid'> {
  const cards = (quietly(() => readdirSync(`${sys}/class/net`)) ?? []).map((name) => `${sys}/class/net/${name}`);
  const addresses = cards.filter(hasOwnAddress).flatMap((card) => readId(`${card}/address`) ?? []);
  return {
    hardware: [...new Set(addresses)].slice(0, MOST_HARDWARE_IDS),
    firmwareUuid: readId(`${sys}/class/dmi/id/product_uuid`),
  };
}

/** A BMC's USB card may have the same address in every server, and a random one changes with each boot. */
function hasOwnAddress(card: string): boolean {
  const device = quietly(() => realpathSync(`${card}/device`));
  const isRandom = readText(`${card}/addr_assign_type`)?.trim() === '1';
  return device !== undefined && !/\/usb\d+\//.test(device) && !isRandom;
}

function readId(file: string): string | undefined {
  const id = readText(file)?.trim().slice(0, 64);
  return id && /[1-9a-f]/.test(id) ? id : undefined;
}
