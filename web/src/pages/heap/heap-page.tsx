import type { VNode } from "preact";
import { linkTo, useRoute } from "../../route";
import { useSelection } from "../../shell/selection";
import { WithSnapshot } from "../../ui/states";
import { Changes } from "../compare/changes";
import { nameSnapshot } from "../compare/pair";
import { Filter, Heading } from "./heading";
import { ObjectView } from "./object/object-view";
import { FATES, type ObjectSet, isGrowth, scopeOf } from "./set";
import { SetViews } from "./set-views";
import { Totals } from "./totals";

const TITLES = { new: "New objects", survived: "Objects that survived", dead: "Objects that died" };
const SINCE = { new: "new since", survived: "survived since", dead: "died since, and as they were in" };

function SetView({ source }: { source: string }): VNode {
  const { parameters } = useRoute();
  const { sources } = useSelection();
  const baseline = parameters.baseline || undefined;
  const only = FATES.find((fate) => baseline && fate === parameters.only);
  const set: ObjectSet = { source, scope: scopeOf(parameters), baseline, only };
  return (
    <>
      <Heading set={set} title={only ? TITLES[only] : baseline ? "Growth" : "Live objects"}>
        {baseline && (
          <Filter
            text={`${only ? SINCE[only] : "growth since"} ${nameSnapshot(sources, baseline)}`}
            without={linkTo("heap", set.scope)}
          />
        )}
      </Heading>
      {isGrowth(set) ? <Changes set={set} /> : <Totals set={set} />}
      <SetViews set={set} />
    </>
  );
}

export function HeapPage(): VNode {
  const { address } = useRoute().parameters;
  return (
    <WithSnapshot>
      {({ id }) =>
        address ? <ObjectView key={`${id} ${address}`} source={id} address={address} /> : <SetView source={id} />
      }
    </WithSnapshot>
  );
}
