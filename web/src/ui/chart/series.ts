// What a time chart draws.
import type { ComponentChildren } from "preact";

const SERIES_COLORS = 8;

export interface Series {
  name: string;
  /** One for each of the chart's times. Null is no reading. */
  values: (number | null)[];
  /** Areas are stacked, the first at the bottom, and a total lies pale behind them. A limit is a dashed line. */
  style: "area" | "total" | "line" | "limit";
  /** Whether it is off the chart until the rest comes near it. A limit always is. */
  mayLeave?: boolean;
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

/** A reading holds until the next. */
function held(values: Series["values"]): Series["values"] {
  let last: number | null = null;
  return values.map((value) => (last = value ?? last));
}

/** How high each series is drawn. An area lies on those before it, and has no gap: the one above would fill that. */
export function heightsOf(all: Series[]): (number | null)[][] {
  let below: number[] = [];
  return all.map(({ values, style }) => {
    if (style !== "area") return style === "limit" ? held(values) : values;
    const own = held(values);
    below = own.map((value, at) => (value ?? 0) + (below[at] ?? 0));
    // What is not yet known must not seem to grow from nothing.
    return below.map((height, at) => (own[at] === null ? null : height));
  });
}
