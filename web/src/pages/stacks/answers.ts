// What the route `stacks` gives.
import type { Answer } from "../../api/client";

export type Code = "own" | "own-native" | "framework" | "native" | "none";

export interface Frame {
  function: string;
  assembly: string;
  file: string | null;
  line: number | null;
  code: Code;
}

export interface Costs {
  self: number;
  total: number;
  /** Of the total, relative to it. */
  error?: number | null;
}

type CostKey = `${"self" | "total"}_${"bytes" | "count" | "seconds"}`;
export type CostRow = Partial<Record<CostKey, number>> & { error?: number | null };
export type FunctionRow = Frame & CostRow & { role?: "caller" | "function" | "callee" };

/** The totals of the costs are under the keys in costs.ts. */
export interface Summary extends Answer {
  cost?: string;
  estimated: boolean;
  error?: number | null;
  live_from?: "ticks" | "snapshot";
  to_seconds?: number;
  peak_seconds?: number | null;
  seconds?: number;
  duration_seconds: number;
  samples?: number;
}

export interface FunctionsAnswer extends Summary {
  rows: FunctionRow[];
  rows_omitted?: number;
  matched_share?: number;
  lines?: FunctionRow[];
}

export interface TypesAnswer extends Summary {
  rows: (CostRow & { type: string })[];
  rows_omitted?: number;
}

export interface FlameAnswer extends Summary {
  nodes: (Costs & { id: string; depth: number; frame: number | null; omitted: number; omitted_total: number })[];
  frames: Frame[];
  hot_path_end: number | null;
}

export function costsOf(row: CostRow): Costs {
  return {
    self: row.self_bytes ?? row.self_count ?? row.self_seconds ?? 0,
    total: row.total_bytes ?? row.total_count ?? row.total_seconds ?? 0,
    error: row.error,
  };
}
