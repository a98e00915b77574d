// A stand-in for nvidia-smi which, like the real one, answers the fields that it is asked for or refuses the query.
import { Followed, TestMachine } from '../test-machine.ts';
import { NvidiaProbe } from './probe.ts';

type Cells = Record<string, string>;

const SCRIPT = String.raw`case $1 in
--query-compute-apps=*) . ./apps; exit;;
--query-remapped-rows=*) cat remapped; exit;;
esac
exec awk -F '\t' -v query="$1" -v only="$4" -f smi.awk gpus`;
/** The first line of `gpus` has the driver's fields. Each other is a GPU's cells, or what is printed in their place. */
const PROGRAM = String.raw`NR == 1 {
  for (at = 1; at <= NF; at++) column[$at] = at
  count = split(substr(query, 13), asked, ",")
  for (at = 1; at <= count; at++) if (!(asked[at] in column)) {
    print "Field \"" asked[at] "\" is not a valid field to query.\n"; found = status = 2; exit
  }
  next
}
only != "" && only != NR - 2 { next }
{ found = 1 }
NF == 1 { lines = lines $0 "\n"; complaints = complaints $0 "\n"; status = ENVIRON["SMI_STATUS"]; next }
{ for (at = 1; at <= count; at++) lines = lines $column[asked[at]] (at < count ? ", " : "\n") }
END {
  if (!found) { print "No devices were found"; exit 6 }
  printf "%s", (complaints != "" && ENVIRON["SMI_STOPS"] ? complaints : lines)
  exit status
}`;

export function cellsOfGpu(index: number): Cells {
  return {
    index: String(index),
    uuid: `GPU-${index}`,
    name: 'NVIDIA A100-SXM4-80GB',
    'pci.bus_id': `00000000:${index + 1}B:00.0`,
    'temperature.gpu': '41',
    'power.draw': '61.50',
    'utilization.gpu': '0',
    'memory.used': '4',
    'memory.total': '81920',
    'ecc.errors.uncorrected.volatile.total': '0',
    'remapped_rows.pending': 'No',
    'remapped_rows.failure': 'No',
    gpu_recovery_action: 'None',
    'mig.mode.current': 'Disabled',
    ...Object.fromEntries(
      ['event', 'throttle'].flatMap((kind) =>
        ['hw_slowdown', 'hw_thermal_slowdown', 'hw_power_brake_slowdown', 'sw_power_cap'].map((reason) => [
          `clocks_${kind}_reasons.${reason}`,
          'Not Active',
        ]),
      ),
    ),
    'fabric.state': 'N/A',
    'fabric.status': 'N/A',
    'retired_pages.pending': '[N/A]',
  };
}

export class GpuHost extends TestMachine {
  readonly probe = new Followed(new NvidiaProbe(this));
  /** The fields that the driver does not know. */
  lacks = /^$/;

  constructor() {
    super();
    this.write('smi.awk', PROGRAM);
    this.write('apps', '');
    this.behave({});
  }

  /** How it ends when it has complained, and whether it then prints no rows, as older drivers do. */
  behave({ status = 0, stops = false }): void {
    this.tool('nvidia-smi', `export SMI_STATUS=${status} SMI_STOPS=${stops ? 'yes' : ''}\n${SCRIPT}`);
  }

  /** Each is how a GPU differs from a healthy one, or the line that stands in place of its row. */
  show(...gpus: (Cells | string)[]): void {
    const fields = Object.keys(cellsOfGpu(0)).filter((field) => !this.lacks.test(field));
    const lines = gpus.map((gpu, at) =>
      typeof gpu === 'string' ? gpu : fields.map((field) => gpu[field] ?? cellsOfGpu(at)[field]).join('\t'),
    );
    this.write('gpus', [fields.join('\t'), ...lines, ''].join('\n'));
  }

  /** One reading, as each GPU's word and codes. */
  async health(): Promise<string[]> {
    const chips = await this.probe.read();
    return chips.map(({ reportedHealth, codes = [] }) => [reportedHealth, ...codes.map(({ code }) => code)].join(' '));
  }
}
