import type { VNode } from "preact";
import { useAnswer } from "../../api/use-answer";
import { formatBytes, formatChange, formatCount } from "../../format";
import { Prose } from "../../ui/states";
import { classOfChange } from "../heap/columns";
import { type Figure, Figures } from "../heap/figures";
import { linkToSet } from "../heap/links";
import { FATES, type ObjectSet, requestOf } from "../heap/set";
import type { DiffAnswer } from "./answer";

export const FATE_TITLES = { new: "New", survived: "Survived", dead: "Dead" };
export const FATE_NOTES = {
  new: "only in the later one",
  survived: "in both snapshots",
  dead: "only in the earlier one",
};

const NO_IDENTITY =
  "The GC moves objects, so these snapshots do not tell which are new, survived or dead. For that, take both in one " +
  "recording with `--track-objects`. The paths of the growth work without it.";

function changeOf(label: string, format: (value: number) => string, now?: number, change?: number): Figure {
  if (now === undefined || change === undefined) return { label };
  const note = `from ${format(now - change)} to ${format(now)}`;
  return { label, value: formatChange(change, format), note, class: classOfChange(change) };
}

/** The totals of a comparison. The view below it tells of failures and warnings. */
export function Changes({ set }: { set: ObjectSet }): VNode {
  const { answer } = useAnswer<DiffAnswer>("diff", { ...requestOf(set), by: "type", top: 0 });
  const fates = FATES.flatMap((only) => {
    const count = answer?.[only];
    const link = linkToSet("heap", { ...set, only });
    return count === undefined
      ? []
      : [{ label: FATE_TITLES[only], value: formatCount(count), note: FATE_NOTES[only], link }];
  });
  const figures = [
    changeOf("Size", formatBytes, answer?.bytes, answer?.bytes_change),
    changeOf("Objects", formatCount, answer?.objects, answer?.count_change),
    ...fates,
  ];
  return <Figures figures={figures}>{answer && !fates.length && <Prose text={NO_IDENTITY} />}</Figures>;
}
