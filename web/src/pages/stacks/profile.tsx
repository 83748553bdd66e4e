import "./stacks.css";
import type { ComponentChildren, VNode } from "preact";
import type { StackKind } from "../../api/sources";
import { go, linkWith, useRoute } from "../../route";
import { rangeParameters, useSelection } from "../../shell/selection";
import { Toolbar } from "../../ui/controls";
import { TypeName } from "../../ui/name";
import { Empty, Failed, Loading, Warnings } from "../../ui/states";
import type { FunctionsAnswer } from "./answers";
import { CallViews } from "./call-views";
import { CostTiles } from "./cost-tiles";
import { COSTS, totalOf } from "./costs";
import { Headline } from "./headline";
import { topList, useStacks } from "./question";
import { TopFunctions } from "./top-functions";

function MyCode({ isOn }: { isOn: boolean }): VNode {
  const change = (): void => go(linkWith({ "my-code": !isOn, zoom: undefined, open: undefined, page: undefined }));
  return (
    <label class="field" title="Every other frame counts as the nearest frame of your code that called it">
      <input type="checkbox" checked={isOn} onChange={change} />
      My code only
    </label>
  );
}

/** All that the pages Allocations and CPU show of one kind of stack. `children` go first in the toolbar. */
export function Profile({ kind, children }: { kind: StackKind; children: ComponentChildren }): VNode {
  const { file, range } = useSelection();
  const { parameters: url } = useRoute();
  const isOfTime = kind === "cpu";
  const type = kind === "managed" ? url.type : undefined;
  const wanted = COSTS[kind].find(({ name }) => name === url.cost)?.name;
  const subject = { source: file.id, kind, type, ...rangeParameters(range) };
  const isMine = url["my-code"] !== undefined;
  const parameters = { ...subject, "my-code": isMine, ...(isOfTime ? { wall: wanted === "wall" } : { cost: wanted }) };
  const usual = useStacks<FunctionsAnswer>(isOfTime ? null : topList(subject)).answer;
  const { answer, failure, progress } = useStacks<FunctionsAnswer>(topList(parameters));
  const cost = COSTS[kind].find(({ name }) => name === (wanted ?? usual?.cost ?? answer?.cost ?? (isOfTime && "cpu")));
  const question = answer &&
    cost && { kind, cost, parameters, warnings: answer.warnings, total: totalOf(answer, cost) ?? 0 };
  return (
    <>
      <section class="card" aria-label="What is counted">
        <Toolbar>
          {children}
          <MyCode isOn={isMine} />
          {type && (
            <a class="chip type-chip" href={linkWith({ type: undefined, zoom: undefined })} title="Show all types">
              Only <TypeName name={type} /> <span aria-hidden="true">×</span>
            </a>
          )}
        </Toolbar>
        {usual && <CostTiles costs={COSTS[kind]} chosen={cost} usual={usual} />}
        {failure && <Failed failure={failure} />}
        {!failure && !question && <Loading text={progress} />}
        {question && <Headline question={question} answer={answer} />}
        <Warnings of={answer} />
        {question?.total === 0 && (
          <Empty title={`No ${answer?.estimated ? "sample" : "stack"} has any of this cost.`}>
            {answer?.estimated && "A small amount can fall between samples. "}
            Choose another cost{range && ", or a longer time"}.
          </Empty>
        )}
      </section>
      {!!question?.total && answer && (
        <>
          <CallViews question={question} />
          <TopFunctions question={question} usual={answer} />
        </>
      )}
    </>
  );
}
