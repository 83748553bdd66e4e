// Choosing a time range in a chart, with the pointer or with keys.
import type uPlot from "uplot";
import { isReport } from "../../api/client";
import { go, linkWith } from "../../route";

const KEY_STEPS = 50;

/** A report stores the answers about the whole recording only. */
export const CAN_NARROW = !isReport;

export const KEY_HELP = CAN_NARROW
  ? "Arrows move, Shift and arrows select, Enter narrows to that, Escape widens again."
  : "Arrows move.";

/** Sets the URL's range. It is widened to hold two readings, as less could not be drawn. */
export function narrowTo(seconds: number[], from: number, to: number): void {
  if (!CAN_NARROW || seconds.length < 2) return;
  const firstInside = seconds.findIndex((time) => time >= from);
  const first = Math.min(firstInside < 0 ? Infinity : firstInside, seconds.length - 2);
  go(
    linkWith({
      from: Math.max(Math.floor(Math.min(from, seconds[first] ?? from) * 10) / 10, 0),
      to: Math.ceil(Math.max(to, seconds[first + 1] ?? to) * 10) / 10,
    }),
  );
}

/** Places of readings. The selection lies between the two. */
export interface KeyCursor {
  at?: number;
  anchor?: number;
}

function placeAfter(key: string, at: number | undefined, count: number): number | undefined {
  const step = Math.ceil(count / KEY_STEPS);
  const moves = {
    ArrowLeft: (at ?? count) - step,
    ArrowRight: (at ?? -step) + step,
    Home: 0,
    End: count - 1,
  };
  const place = (moves as Partial<Record<string, number>>)[key];
  return place === undefined ? undefined : Math.min(Math.max(place, 0), count - 1);
}

export function showCursor(plot: uPlot, seconds: number[], { at, anchor = at }: KeyCursor): void {
  const [x = -10, from = x] = [at, anchor].map((place) =>
    place === undefined ? undefined : plot.valToPos(seconds[place] ?? 0, "x"),
  );
  plot.setCursor({ left: x, top: at === undefined ? -10 : 1 });
  plot.setSelect({ left: Math.min(x, from), width: Math.abs(x - from), top: 0, height: plot.over.clientHeight }, false);
}

/** Does what the key asks, and gives the cursor after it, or undefined if the key means nothing here. */
export function press(event: KeyboardEvent, seconds: number[], { at, anchor }: KeyCursor): KeyCursor | undefined {
  if (event.altKey || event.ctrlKey || event.metaKey) return undefined;
  const next = placeAfter(event.key, at, seconds.length);
  if (next !== undefined) return { at: next, anchor: event.shiftKey ? (anchor ?? at ?? next) : undefined };
  if (event.key === "Enter" && at !== undefined && anchor !== undefined)
    narrowTo(seconds, seconds[Math.min(at, anchor)] ?? 0, seconds[Math.max(at, anchor)] ?? 0);
  else if (event.key !== "Escape") return undefined;
  else if (anchor === undefined) go(linkWith({ from: undefined, to: undefined }));
  return {};
}
