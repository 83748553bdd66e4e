import type { Answer } from "./client";

/** Of the route `timeline`, with or without `by`. */
export interface TimelineAnswer extends Answer {
  duration_seconds: number;
  series: {
    name: string;
    unit: string;
    first: number | null;
    last: number | null;
    min: number | null;
    max: number | null;
  }[];
  /** Each has `seconds`, and a value under the name of each series. */
  ticks: Record<string, number | null>[];
}

export function secondsOf({ ticks }: TimelineAnswer): number[] {
  return ticks.map((tick) => tick.seconds ?? 0);
}

export function valuesOf({ ticks }: TimelineAnswer, name: string): (number | null)[] {
  return ticks.map((tick) => tick[name] ?? null);
}
