// Which two snapshots are compared.
import { isReport } from "../../api/client";
import type { Source } from "../../api/sources";
import { describeSnapshot } from "../../shell/header";
import type { Selection } from "../../shell/selection";

export function snapshotIds(sources: Source[]): string[] {
  return sources.flatMap(({ snapshots }) => snapshots.map(({ id }) => id));
}

export function nameSnapshot(sources: Source[], id: string): string {
  for (const { name, snapshots } of sources) {
    const facts = snapshots.find((snapshot) => snapshot.id === id);
    if (facts && sources.length === 1) return describeSnapshot(facts);
    if (facts) return snapshots.length > 1 ? `${name}: ${describeSnapshot(facts)}` : name;
  }
  return "the baseline";
}

/** Without a choice: the first and the last in the time range, or else of the first and the last file. */
export function choosePair(selection: Selection, chosen: string | undefined): { baseline?: string; source?: string } {
  const { sources, range, snapshots, snapshot } = selection;
  if (chosen && snapshot && snapshotIds(sources).includes(chosen)) return { baseline: chosen, source: snapshot.id };
  // A report's second file is its --baseline.
  const ids =
    (snapshots.length > 1 && !(isReport && sources.length > 1)) || range
      ? snapshots.map(({ id }) => id)
      : sources.flatMap((source) => source.snapshots.slice(-1).map(({ id }) => id));
  if (ids.length < 2) return {};
  return { baseline: ids[0], source: snapshot && snapshot.id !== ids[0] ? snapshot.id : ids.at(-1) };
}
