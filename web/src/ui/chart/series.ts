// What a time chart draws.
import type { ComponentChildren } from "preact";

const SERIES_COLORS = 8;

export interface Series {
  name: string;
  /** One for each of the chart's times. Null is a gap. */
  values: (number | null)[];
  /** Areas are stacked, the first at the bottom. A limit is a dashed line, drawn only when the rest comes near it. */
  style: "area" | "line" | "limit";
  /** A variable of theme.css. By default the series' place decides. */
  color?: string;
  /** For the legend: what stands for the name, and what it means. */
  label?: ComponentChildren;
  help?: string;
}

export interface Mark {
  seconds: number;
  text: string;
  help: string;
  link?: string;
  isAlarm?: boolean;
}

export function colorOf(series: Series, place: number): string {
  return series.color ?? `--series-${(place % SERIES_COLORS) + 1}`;
}

/** How high each series is drawn: an area lies on those before it. */
export function heightsOf(all: Series[]): (number | null)[][] {
  let below: (number | null)[] = [];
  return all.map(({ values, style }) => {
    if (style !== "area") return values;
    below = values.map((value, at) => (value === null ? (below[at] ?? null) : value + (below[at] ?? 0)));
    return below;
  });
}
