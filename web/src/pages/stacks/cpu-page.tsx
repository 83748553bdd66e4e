import type { VNode } from "preact";
import { choiceOf, useRoute } from "../../route";
import { useSelection } from "../../shell/selection";
import { Segments } from "../../ui/controls";
import { COSTS } from "./costs";
import { NoStacks } from "./no-stacks";
import { Profile } from "./profile";

export function CpuPage(): VNode {
  const { file } = useSelection();
  const cost = choiceOf(useRoute().parameters.cost, ["cpu", "wall"]);
  if (!file.stack_kinds.includes("cpu")) {
    const advice = "`heapwhy trace collect -p PID --duration 30s` records them.";
    return <NoStacks title="This file has no CPU samples." advice={advice} kinds={["cpu"]} />;
  }
  return (
    <Profile kind="cpu">
      <Segments
        label="Time"
        parameter="cost"
        value={cost}
        options={COSTS.cpu.map(({ name, title }) => [name, title])}
        resets={{ page: undefined }}
      />
    </Profile>
  );
}
