import "./time-chart.css";
import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type uPlot from "uplot";
import { formatSeconds } from "../../format";
import { useTheme } from "../../shell/theme";
import { type Drawing, MARGIN, createPlot, dataOf, formatValue, spanOf } from "./plot";
import { KEY_HELP, type KeyCursor, narrowTo, press, showCursor } from "./range";
import { type Mark, colorOf } from "./series";

const FLAG_WIDTH = 24;
const ALARM_WIDTH = 110;

/** Each value is the last that was read by the time under the cursor, or by the end. */
function Legend({ drawing, at }: { drawing: Drawing; at: number | undefined }): VNode {
  const { seconds, series, unit } = drawing;
  return (
    <ul class="legend" aria-label="Legend">
      {series.map((one, place) => {
        const value = one.values.findLast((known, index) => known !== null && index <= (at ?? index));
        return (
          <li key={place} title={one.help ?? one.name}>
            <span class={`swatch ${one.style}`} style={{ color: `var(${colorOf(one, place)})` }} />
            <span class="legend-name">{one.label ?? one.name}</span>{" "}
            <b>{typeof value === "number" ? formatValue(value, unit) : "–"}</b>
          </li>
        );
      })}
      <li class="legend-time muted">at {formatSeconds(seconds[at ?? seconds.length - 1] ?? 0)}</li>
    </ul>
  );
}

/** Where flags would overlap, the later one stays. */
function Flags({ drawing, width }: { drawing: Drawing; width: number }): VNode {
  const [first, last] = spanOf(drawing);
  const shown: [Mark, number][] = [];
  let free = Infinity;
  for (const mark of (drawing.marks ?? []).toSorted((a, b) => b.seconds - a.seconds)) {
    const x = MARGIN.left + ((mark.seconds - first) / (last - first)) * (width - MARGIN.left - MARGIN.right);
    if (x > free && !mark.isAlarm) continue;
    shown.unshift([mark, x]);
    if (!mark.isAlarm) free = x - FLAG_WIDTH;
  }
  return (
    <>
      {shown.map(([{ text, help, link, isAlarm }, left]) => (
        <a
          key={help}
          class={isAlarm ? `flag alarm ${left > ALARM_WIDTH ? "leftward" : ""}` : "flag"}
          style={{ left: `${left}px` }}
          href={link}
          title={help}
          aria-label={help}
        >
          {text}
        </a>
      ))}
    </>
  );
}

/** Series over the time of a recording. Dragging over it sets the time range of every page. */
export function TimeChart(props: Drawing & { label: string; height?: number }): VNode {
  const { label, height = 220, seconds, series, unit, marks, strokes } = props;
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  const keys = useRef<KeyCursor>({});
  const newest = useRef(props);
  newest.current = props;
  const [at, setAt] = useState<number>();
  const [width, setWidth] = useState(0);
  const look = JSON.stringify([useTheme(), unit, !marks, series.map(({ style, color }) => [style, color])]);

  useLayoutEffect(() => {
    const parent = frame.current;
    if (!parent) return;
    const made = createPlot(parent, () => newest.current, {
      onPoint: setAt,
      onDrag: (from, to) => narrowTo(newest.current.seconds, from, to),
    });
    plot.current = made;
    const observer = new ResizeObserver(() => {
      made.setSize({ width: parent.clientWidth, height: parent.clientHeight });
      setWidth(parent.clientWidth);
    });
    observer.observe(parent);
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, [look]);
  useEffect(() => plot.current?.setData(dataOf(newest.current)), [seconds, series, marks, strokes]);

  const moveCursor = (cursor: KeyCursor): void => {
    keys.current = cursor;
    if (plot.current) showCursor(plot.current, seconds, cursor);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const cursor = press(event, seconds, keys.current);
    if (!cursor) return;
    event.preventDefault();
    moveCursor(cursor);
  };
  return (
    <figure class="chart" aria-label={label}>
      <div
        ref={frame}
        class="plot"
        style={{ height: `${height}px` }}
        tabIndex={0}
        role="application"
        aria-label={`${label}. ${KEY_HELP}`}
        onKeyDown={onKeyDown}
        onBlur={() => keys.current.at !== undefined && moveCursor({})}
      />
      <p class="key-help">{KEY_HELP}</p>
      {width > 0 && <Flags drawing={props} width={width} />}
      <Legend drawing={props} at={at} />
    </figure>
  );
}
