import type { VNode } from "preact";
import { choiceOf, useRoute } from "../../route";
import { useSelection } from "../../shell/selection";
import { Segments } from "../../ui/controls";
import { NoStacks } from "./no-stacks";
import { Profile } from "./profile";
import { OF_ONE_VIEW } from "./question";

const TITLES = { managed: "Managed objects", malloc: "Native heap (malloc)", mmap: "Mappings (mmap)" };
const KINDS = ["managed", "malloc", "mmap"] as const;

export function AllocationsPage(): VNode {
  const { file } = useSelection();
  const wanted = useRoute().parameters.kind;
  // A snapshot that was taken out of a recording may still have the stacks of its live objects.
  const isLoneSnapshot = file.kind === "recording" && !file.has_timeline;
  const [first, ...others] = KINDS.filter(
    (kind) => file.stack_kinds.includes(kind) || (isLoneSnapshot && kind === "managed"),
  );
  if (!first) {
    const advice = "`heapwhy run` and `heapwhy attach` record them.";
    return <NoStacks title="This file has no allocation stacks." advice={advice} kinds={KINDS} />;
  }
  const kind = choiceOf(wanted, [first, ...others]);
  return (
    <Profile kind={kind}>
      <Segments
        label="Kind of memory"
        parameter="kind"
        value={kind}
        options={[first, ...others].map((name) => [name, TITLES[name]])}
        resets={{ ...OF_ONE_VIEW, cost: undefined, type: undefined, page: undefined }}
      />
    </Profile>
  );
}
