import type { Answer } from "./client";

export interface SnapshotFacts {
  /** For the parameters `source` and `baseline`. */
  id: string;
  number: number;
  /** The rest is known of recordings only. Seconds since 1970. */
  taken_at?: number | null;
  /** Since the recording began. */
  seconds?: number | null;
  objects?: number;
  bytes?: number;
}

export type StackKind = "managed" | "malloc" | "mmap" | "cpu";

/** Of the process that `view` itself records. */
export interface LiveFacts {
  file: string;
  is_recording: boolean;
  /** Why the recording is over. If the recorder was killed, that is known only a while later. */
  ending: string | null;
  snapshots_tried: number;
  is_taking_snapshot: boolean;
  /** Of the last try. */
  snapshot_failure: string | null;
}

export interface Source {
  id: string;
  name: string;
  kind?: "recording" | "core" | "gcdump" | "trace";
  /** Changes with the file. */
  version: string;
  is_growing: boolean;
  live?: LiveFacts;
  has_timeline?: boolean;
  stack_kinds: StackKind[];
  snapshots: SnapshotFacts[];
  process?: string;
  pid?: number;
  runtime?: string;
}

export interface SourcesAnswer extends Answer {
  sources: Source[];
}
