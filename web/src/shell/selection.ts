// The file, the snapshot and the time range that every page is about.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { SnapshotFacts, Source } from "../api/sources";
import type { Route } from "../route";

export interface TimeRange {
  /** Seconds since the recording began. */
  from: number;
  to: number;
}

export interface Selection {
  sources: Source[];
  file: Source;
  range?: TimeRange;
  /** The file's snapshots within the range. */
  snapshots: SnapshotFacts[];
  /** The chosen one of those, or the last. */
  snapshot?: SnapshotFacts;
}

function rangeOf({ from, to }: Route["parameters"]): TimeRange | undefined {
  const range = { from: Number(from), to: Number(to) };
  return range.from >= 0 && range.to > range.from && Number.isFinite(range.to) ? range : undefined;
}

/** Without a choice it is the last file, as the newest is named last. */
export function select(sources: Source[], parameters: Route["parameters"]): Selection | undefined {
  const file = sources.find(({ id }) => id === parameters.file) ?? sources.at(-1);
  if (!file) return undefined;
  const range = file.has_timeline ? rangeOf(parameters) : undefined;
  const snapshots = file.snapshots.filter(
    ({ seconds }) => !range || typeof seconds !== "number" || (seconds >= range.from && seconds <= range.to),
  );
  const snapshot = snapshots.find(({ id }) => id === parameters.snapshot) ?? snapshots.at(-1);
  return { sources, file, range, snapshots, snapshot };
}

/** The parameters `from` and `to` of a request. */
export function rangeParameters(range: TimeRange | undefined): { from?: string; to?: string } {
  const duration = (seconds: number): string | undefined => (seconds ? `${Math.ceil(seconds * 1000)}ms` : undefined);
  return range ? { from: duration(range.from), to: duration(range.to) } : {};
}

export const SelectionContext = createContext<Selection | undefined>(undefined);

export function useSelection(): Selection {
  const selection = useContext(SelectionContext);
  if (!selection) throw new Error("a page is outside the app");
  return selection;
}
