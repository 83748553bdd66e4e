// The canvas of a time chart.
import "uplot/dist/uPlot.min.css";
import uPlot from "uplot";
import { formatBytes, formatCount, formatSeconds } from "../../format";
import { themeColor } from "../../shell/theme";
import { CAN_NARROW } from "./range";
import { type Mark, type Series, colorOf, heightsOf } from "./series";

export type Unit = "bytes" | "seconds" | "plain";

export interface Drawing {
  /** Since the recording began, ascending. */
  seconds: number[];
  series: Series[];
  unit: Unit;
  marks?: Mark[];
  /** Moments, such as GCs, as short strokes along the bottom. `height` is in pixels. */
  strokes?: { seconds: number; height: number }[];
}

/** The pixels between the chart's edges and its plot. */
export const MARGIN = { left: 68, right: 20, top: 8, aboveMarks: 24 };

const TIME_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30].concat(
  [1, 2, 5, 10, 15, 30, 60, 120, 240, 360, 720, 1440, 2880, 10080, 43200].map((minutes) => minutes * 60),
);
const BYTE_STEPS = Array.from({ length: 60 }, (_, power) => 2 ** power);
const NEAR_LIMIT = 3;
const HEADROOM = 1.06;

export function formatValue(value: number, unit: Unit): string {
  if (unit === "bytes") return formatBytes(value);
  if (unit === "seconds") return value ? formatSeconds(value) : "0";
  return Math.abs(value) >= 100 ? formatCount(value) : String(Number(value.toPrecision(3)));
}

function formatTick(value: number, unit: Unit): string {
  const isLong = unit === "plain" && Math.abs(value) >= 1e6;
  if (isLong) return value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
  return value ? formatValue(value, unit).replace(".0 ", " ") : "0";
}

function formatTime(time: number): string {
  const parts = { h: Math.floor(time / 3600), min: Math.floor(time / 60) % 60, s: Number((time % 60).toFixed(1)) };
  const words = Object.entries(parts).map(([unit, count]) => (count ? `${count} ${unit}` : ""));
  return words.filter(Boolean).join(" ") || "0";
}

/** The time that the axis covers: the readings and the marks. */
export function spanOf({ seconds, marks = [] }: Drawing): [number, number] {
  const times = [seconds[0] ?? 0, seconds.at(-1) ?? 0, ...marks.map((mark) => mark.seconds)];
  const first = Math.min(...times);
  return [first, Math.max(...times, first + 1)];
}

function valueRange(series: Series[]): [number, number] {
  let [least, most] = [0, 0];
  const distant: number[] = [];
  heightsOf(series).forEach((heights, place) => {
    const highest = heights.reduce((high: number, height) => Math.max(high, height ?? 0), 0);
    least = heights.reduce((low: number, height) => Math.min(low, height ?? 0), least);
    if (series[place]?.style === "limit" || series[place]?.mayLeave) distant.push(highest);
    else most = Math.max(most, highest);
  });
  return [least, Math.max(most, ...distant.filter((height) => height < most * NEAR_LIMIT)) * HEADROOM || 1];
}

/** Totals, areas from the top one down, as each covers the one before, and then the lines. */
function paintingOrder(series: Series[]): number[] {
  const places = series.map((_, place) => place);
  const of = (style: Series["style"]): number[] => places.filter((place) => series[place]?.style === style);
  return [...of("total"), ...of("area").reverse(), ...of("line"), ...of("limit")];
}

export function dataOf({ seconds, series }: Drawing): uPlot.AlignedData {
  const heights = heightsOf(series);
  return [seconds, ...paintingOrder(series).map((place) => heights[place] ?? [])];
}

function pen(series: Series, place: number): uPlot.Series {
  const color = themeColor(colorOf(series, place));
  const points = { show: (plot: uPlot) => plot.data[0].length === 1, fill: color };
  if (series.style === "total") return { fill: `${color}4d`, stroke: color, width: 1.5, points, spanGaps: true };
  if (series.style === "area") return { fill: color, stroke: color, width: 0, points, spanGaps: true };
  return { stroke: color, width: 1.5, dash: series.style === "limit" ? [6, 4] : undefined, points, spanGaps: true };
}

function drawMoments(plot: uPlot, { marks = [], strokes = [] }: Drawing): void {
  const { ctx, bbox } = plot;
  const x = (seconds: number): number => Math.round(plot.valToPos(seconds, "x", true));
  const [ink, alarm] = [themeColor("--text"), themeColor("--bad")];
  ctx.save();
  ctx.fillStyle = ink;
  ctx.globalAlpha = 0.7;
  for (const { seconds, height } of strokes)
    ctx.fillRect(x(seconds), bbox.top + bbox.height, uPlot.pxRatio, -height * uPlot.pxRatio);
  for (const { seconds, isAlarm } of marks) {
    ctx.fillStyle = isAlarm ? alarm : ink;
    ctx.globalAlpha = isAlarm ? 1 : 0.35;
    ctx.fillRect(x(seconds), bbox.top, (isAlarm ? 2 : 1) * uPlot.pxRatio, bbox.height);
  }
  ctx.restore();
}

export interface PlotEvents {
  /** The place of the reading under the pointer. */
  onPoint: (at: number | undefined) => void;
  onDrag: (from: number, to: number) => void;
}

/** `current` gives the newest drawing. Its series must stay the same in all but their values. */
export function createPlot(parent: HTMLElement, current: () => Drawing, events: PlotEvents): uPlot {
  const { series, unit, marks } = current();
  const axis = { stroke: themeColor("--muted"), font: `11px ${themeColor("--sans")}`, ticks: { show: false } };
  const options: uPlot.Options = {
    width: parent.clientWidth,
    height: parent.clientHeight,
    padding: [marks ? MARGIN.aboveMarks : MARGIN.top, MARGIN.right, 0, 0],
    legend: { show: false },
    cursor: {
      y: false,
      points: { show: false },
      drag: { x: CAN_NARROW, setScale: false, dist: 4 },
      bind: { dblclick: () => null },
    },
    scales: { x: { time: false, range: () => spanOf(current()) }, y: { range: () => valueRange(current().series) } },
    axes: [
      { ...axis, size: 22, space: 80, incrs: TIME_STEPS, grid: { show: false }, values: (_, at) => at.map(formatTime) },
      {
        ...axis,
        size: MARGIN.left,
        space: 28,
        ...(unit === "bytes" && { incrs: BYTE_STEPS }),
        grid: { stroke: themeColor("--line"), width: 1 },
        values: (_, at) => at.map((value) => formatTick(value, unit)),
      },
    ],
    series: [{}, ...paintingOrder(series).flatMap((place) => (series[place] ? [pen(series[place], place)] : []))],
    hooks: {
      draw: [(plot) => drawMoments(plot, current())],
      setCursor: [(plot) => events.onPoint(plot.cursor.idx ?? undefined)],
      setSelect: [
        (plot) => {
          const { left, width } = plot.select;
          if (width > 0) events.onDrag(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
          plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
        },
      ],
    },
  };
  return new uPlot(options, dataOf(current()), parent);
}
