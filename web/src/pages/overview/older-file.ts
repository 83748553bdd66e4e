import type { Source } from "../../api/sources";
import type { Selection } from "../../shell/selection";

/** A file of snapshots alone is compared with the first such file. A recording has its own past. */
export function olderFile({ sources, file }: Selection): Source | undefined {
  const first = sources.find((source) => source.snapshots.length && !source.has_timeline);
  return first && !file.has_timeline && sources.indexOf(first) < sources.indexOf(file) ? first : undefined;
}
