import type { VNode } from "preact";
import type { StackKind } from "../../api/sources";
import { linkWith } from "../../route";
import { useSelection } from "../../shell/selection";
import { Empty, Prose } from "../../ui/states";

/** Points to another of the files that has one of `kinds`, or else gives the `advice`. */
export function NoStacks({
  title,
  advice,
  kinds,
}: {
  title: string;
  advice: string;
  kinds: readonly StackKind[];
}): VNode {
  const other = useSelection().sources.findLast(({ stack_kinds }) => stack_kinds.some((kind) => kinds.includes(kind)));
  const link = linkWith({ file: other?.id, snapshot: undefined, from: undefined, to: undefined });
  return (
    <Empty title={title}>
      {other ? <a href={link}>Open {other.name}, which has them</a> : <Prose text={advice} />}
    </Empty>
  );
}
