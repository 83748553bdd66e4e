// Why an object is alive, and where it was made.
import type { VNode } from "preact";
import { formatCount, plural } from "../../../format";
import { linkTo } from "../../../route";
import { Card } from "../../../ui/card";
import { fileName } from "../../../ui/source-view";
import { Prose } from "../../../ui/states";
import { BriefTypeName, GroupName, ObjectLink } from "../links";
import type { ObjectAnswer, ObjectStep } from "./answer";

function Step({ source, step }: { source: string; step: ObjectStep }): VNode {
  const { address, type, field, repeat } = step;
  if (type === null || address === null) return <li class="muted">{plural(repeat, "more object")}</li>;
  return (
    <li>
      <ObjectLink source={source} address={address} /> <BriefTypeName name={type} />{" "}
      {field && <span class="field-name">{field}</span>}
      {repeat > 1 && <span class="muted"> {formatCount(repeat)} times in a row</span>}
    </li>
  );
}

export function RootPath({ source, object }: { source: string; object: ObjectAnswer }): VNode {
  return (
    <Card title="Path from a root">
      {object.root === null ? (
        <p class="muted">No root leads to it. It is garbage that the GC has not collected yet.</p>
      ) : (
        <ol class="root-path">
          <li class="root">
            <GroupName by="root" name={object.root} />
          </li>
          {object.steps.map((step, index) => (
            <Step key={index} source={source} step={step} />
          ))}
        </ol>
      )}
      {object.dominator && (
        <p class="explanation">
          Every path to it goes through the <BriefTypeName name={object.dominator.type} /> at{" "}
          <ObjectLink source={source} address={object.dominator.address} />.
        </p>
      )}
    </Card>
  );
}

export function AllocationStack({ object }: { object: ObjectAnswer }): VNode {
  return (
    <Card title="Allocated at">
      {object.stack ? (
        <ol class="object-stack">
          {object.stack.map((frame, index) => (
            <li key={index}>
              <a class="name" href={linkTo("allocations", { kind: "managed", function: frame.function })}>
                {frame.function}
              </a>{" "}
              {frame.file && (
                <span class="muted name" title={frame.file}>
                  {fileName(frame.file)}:{frame.line}
                </span>
              )}
            </li>
          ))}
        </ol>
      ) : (
        <p class="muted">
          <Prose text="Its stack was not recorded. `heapwhy run` and `attach` keep those of a sample of objects, and `run --exact` those of all." />
        </p>
      )}
    </Card>
  );
}
