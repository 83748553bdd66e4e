import type { Source } from "../../api/sources";
import type { Selection } from "../../shell/selection";

/** A file of snapshots alone is compared with the first such file. A recording has its own past. */
export function olderFile({ sources, file }: Selection): Source | undefined {
  // The paths of a .gcdump have no fields, so they match only those of another.
  const isAlike = (source: Source): boolean => (source.kind === "gcdump") === (file.kind === "gcdump");
  const first = sources.find((source) => source.snapshots.length && !source.has_timeline && isAlike(source));
  return first && !file.has_timeline && sources.indexOf(first) < sources.indexOf(file) ? first : undefined;
}
