import "./heap.css";
import type { VNode } from "preact";
import { keyOf } from "../../api/client";
import { useAhead } from "../../api/use-ahead";
import { choiceOf, useRoute } from "../../route";
import { Growth } from "../compare/growth";
import { Dominators } from "./dominators/dominators";
import { Groups } from "./groups";
import { Instances } from "./instances";
import { linkToSet } from "./links";
import { Paths } from "./paths/paths";
import { References, requestOfReferences } from "./references";
import { type ObjectSet, isGrowth, withoutGrowth } from "./set";

interface View {
  title: string;
  /** Its title when it shows growth. A view without one shows the later snapshot. */
  growthTitle?: string;
  show: (set: ObjectSet) => VNode;
}

const VIEWS = {
  groups: {
    title: "Groups",
    growthTitle: "Growth",
    show: (set) => (isGrowth(set) ? <Growth set={set} /> : <Groups set={set} />),
  },
  dominators: { title: "Dominators", show: (set) => <Dominators set={set} /> },
  paths: { title: "Paths from roots", growthTitle: "Paths of the growth", show: (set) => <Paths set={set} /> },
  references: {
    title: "Refers to",
    growthTitle: "Refers to",
    show: (set) => <References set={set} isIncoming={false} />,
  },
  referrers: {
    title: "Referred to by",
    growthTitle: "Referred to by",
    show: (set) => <References set={set} isIncoming />,
  },
  instances: { title: "Instances", show: (set) => <Instances set={set} /> },
} satisfies Record<string, View>;

type ViewName = keyof typeof VIEWS;

/** The first is the default. */
function viewsFor(set: ObjectSet): [ViewName, ...ViewName[]] {
  const { scope } = set;
  if (isGrowth(set) && !scope.type) return ["groups", "paths", "references", "referrers", "dominators", "instances"];
  return scope.type
    ? ["paths", "references", "referrers", "groups", "instances", "dominators"]
    : ["groups", "dominators", "paths", "references", "referrers", "instances"];
}

/** Every set of objects has the same views: a heap, a group, a type, or what is new in any of them. */
export function SetViews({ set }: { set: ObjectSet }): VNode {
  const { page, parameters } = useRoute();
  const names = viewsFor(set);
  const current = choiceOf(parameters.view, names);
  const titleOf = ({ title, growthTitle }: View): string => (isGrowth(set) ? (growthTitle ?? `${title} now`) : title);
  const view: View = VIEWS[current];
  useAhead(set.scope.type ? [false, true].map((incoming) => keyOf("refs", requestOfReferences(set, incoming))) : []);
  return (
    <section class="card" aria-label={titleOf(view)}>
      <nav class="views" aria-label="Views">
        {names.map((name) => (
          <a
            key={name}
            href={linkToSet(page, set, { view: name })}
            aria-current={name === current ? "true" : undefined}
          >
            {titleOf(VIEWS[name])}
          </a>
        ))}
      </nav>
      {view.show(view.growthTitle ? set : withoutGrowth(set))}
    </section>
  );
}
