import "./object.css";
import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { useAnswer } from "../../../api/use-answer";
import { formatBytes, formatCount, plural } from "../../../format";
import { linkTo, useRoute } from "../../../route";
import { TypeName } from "../../../ui/name";
import { Answered } from "../../../ui/states";
import { SIBLINGS_AT_ONCE } from "../../../ui/tree-lines";
import { type Figure, Figures } from "../figures";
import type { ObjectAnswer } from "./answer";
import { Fields, Referrers } from "./neighbours";
import { AllocationStack, RootPath } from "./origin";

function figuresOf(object: ObjectAnswer): Figure[] {
  const { bytes, length, live, retained, retained_objects, generation } = object;
  return [
    { label: "Size", value: formatBytes(bytes), note: length === null ? undefined : `length ${formatCount(length)}` },
    {
      label: "Retained",
      value: formatBytes(retained),
      note: live ? `in ${plural(retained_objects, "object")} that only it keeps alive, with itself` : "it is garbage",
    },
    { label: "Generation", value: generation ?? "unknown" },
  ];
}

export function ObjectView({ source, address }: { source: string; address: string }): VNode {
  const showsValues = useRoute().parameters.values !== undefined;
  const asked = useAnswer<ObjectAnswer>("object", {
    source,
    address,
    top: SIBLINGS_AT_ONCE,
    "show-values": showsValues,
  });
  useEffect(() => scrollTo(0, 0), []);
  return (
    <Answered to={asked}>
      {(object) => (
        <>
          <div class="set-heading">
            <h1>
              <TypeName name={object.type} /> <span class="namespace">at {object.address}</span>
            </h1>
            <a class="aside" href={linkTo("heap", { type: object.type })}>
              All of this type →
            </a>
          </div>
          <Figures figures={figuresOf(object)} />
          <Fields source={source} object={object} />
          <RootPath source={source} object={object} />
          <Referrers source={source} object={object} />
          <AllocationStack object={object} />
        </>
      )}
    </Answered>
  );
}
