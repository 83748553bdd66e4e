import type { ComponentChildren, VNode } from "preact";
import { useRef } from "preact/hooks";
import type { Answer } from "../../api/client";
import type { Asked } from "../../api/use-answer";
import { Answered, Loading } from "../../ui/states";

/** As `Answered`, but the older answer stays, faint, until the next is there. So a drag moves nothing on the page. */
export function Steady<T extends Answer>(props: { to: Asked<T>; children: (answer: T) => ComponentChildren }): VNode {
  const { answer, failure, progress } = props.to;
  const last = useRef(answer);
  if (answer ?? failure) last.current = answer;
  const isStale = !answer && last.current !== undefined;
  return (
    <div class="steady" aria-busy={isStale}>
      <Answered to={{ ...props.to, answer: last.current }}>{props.children}</Answered>
      {isStale && <Loading text={progress} />}
    </div>
  );
}
