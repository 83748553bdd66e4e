// What the overview reads of the routes `why`, `memory` and `timeline`. docs/reference/commands.md has all their keys.
import type { Answer } from "../../api/client";
import type { TimelineAnswer } from "../../api/timeline";

export interface Frame {
  function: string;
  file: string | null;
  line: number | null;
}

export interface Path {
  root: string;
  steps: { type: string; field: string | null; folded: boolean }[];
}

export const COUNTED = ["assemblies", "sockets", "descriptors", "threads", "contexts"] as const;

export interface Finding extends Partial<Record<(typeof COUNTED)[number], { before: number; now: number }>> {
  kind: string;
  class: "leak" | "cause" | "suspect" | "waste";
  title: string;
  evidence: string[];
  advice: string;
  memory: "managed" | "malloc" | "mmap";
  bytes: number;
  bytes_change?: number;
  bytes_per_second?: number;
  native_bytes_change?: number;
  estimated?: boolean;
  /** Of a kill, it is the size of the limit. */
  limit?: "container" | "gc" | "machine" | "descriptors" | number | null;
  seconds_to_limit?: number;
  type?: string;
  holder?: string;
  path?: Path;
  also_held_by: { holder: string }[];
  stack?: Frame[];
  own_frame?: Frame;
  /** Without it, the stack is where a thread is. */
  stack_basis?: "growth" | "type";
  blocked_threads?: number;
  calls?: number;
}

export interface WhyAnswer extends Answer {
  verdict: "leak" | "no-leak" | "unknown";
  summary: string[];
  findings: Finding[];
  findings_omitted?: number;
  other_growth: Finding[];
  other_growth_omitted?: number;
  unavailable: { subject: string; needs: string }[];
  window_seconds: number | null;
  snapshots: unknown[];
}

export interface Container {
  limit: number | null;
  used: number;
  idle_cache: number;
  rows: { name: string; bytes: number }[];
  processes: { pid: number; name: string; bytes: number }[];
  tmpfs: { path: string; bytes: number }[];
}

export interface MemoryAnswer extends Answer {
  resident: number | null;
  swapped?: number;
  rows: { name: string; resident: number }[];
  container: Container | null;
}

export interface VitalsAnswer extends TimelineAnswer {
  ticks_merged?: number;
  peak_resident: number | null;
  estimated_series: string[];
  gc: { count: number; pause_seconds: number };
  gcs: { seconds: number; generation: number }[];
  out_of_memory: { kind: string; certain: boolean; doubt: string | null; seconds: number } | null;
}
