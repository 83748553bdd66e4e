import type { VNode } from "preact";
import { useAnswer } from "../../api/use-answer";
import { formatBytes, formatCount, formatShare, plural } from "../../format";
import { type Figure, Figures } from "./figures";
import { type HeapAnswer, type ObjectSet, requestOf } from "./set";

/** The view below it tells of failures and warnings. */
export function Totals({ set }: { set: ObjectSet }): VNode {
  const { answer } = useAnswer<HeapAnswer>("heap", { ...requestOf(set), by: "type", top: 0 });
  const isWhole = !set.only && !Object.keys(set.scope).length;
  const figures: Figure[] = [
    {
      label: "Size",
      value: answer && formatBytes(answer.bytes),
      note: isWhole
        ? "reachable from a root"
        : answer && `${formatShare(answer.bytes, answer.live_bytes)} of the live heap`,
    },
    {
      label: "Objects",
      value: answer && formatCount(answer.objects),
      note: answer && !set.scope.type ? `of ${plural(answer.rows.length, "type")}` : undefined,
    },
  ];
  if (set.scope.type) {
    const value = answer && formatBytes(answer.rows[0]?.retained ?? 0);
    figures.push({ label: "Retained", value, note: "with all that only they keep alive" });
  } else if (isWhole && answer?.dead_bytes) {
    figures.push({
      label: "Garbage",
      value: formatBytes(answer.dead_bytes),
      note: "not yet collected, and not counted here",
    });
  }
  return <Figures figures={figures} />;
}
