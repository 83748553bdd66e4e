import type { VNode } from "preact";
import { formatSeconds, plural } from "../../format";
import type { Summary } from "./answers";
import { formatError } from "./costs";
import type { Question } from "./question";

function circumstances({ cost, total }: Question, answer: Summary): string {
  const { duration_seconds: duration, samples, peak_seconds: peak } = answer;
  if (samples !== undefined) {
    const cores =
      cost.name === "cpu" && !answer.estimated && duration ? `: ${(total / duration).toFixed(2)} cores` : "";
    return `in ${formatSeconds(duration)}${cores}. The trace has ${plural(samples, "sample")}`;
  }
  if (cost.name === "live" && answer.live_from === "snapshot") return "in the snapshot, without garbage";
  if (cost.name.startsWith("peak") && typeof peak === "number") return `by ${formatSeconds(peak)}. ${cost.help}`;
  return `· ${cost.help}`;
}

export function Headline({ question, answer }: { question: Question; answer: Summary }): VNode {
  const { cost, total } = question;
  return (
    <p aria-label="Total">
      <strong>
        {cost.title}: {answer.estimated && "an estimated "}
        {cost.format(total)} {formatError(answer.error)}
      </strong>{" "}
      <span class="muted">{circumstances(question, answer)}.</span>
    </p>
  );
}
