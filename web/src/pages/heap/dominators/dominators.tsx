import "./dominators.css";
import type { VNode } from "preact";
import { isReport, keyOf } from "../../../api/client";
import { useAnswer } from "../../../api/use-answer";
import { formatBytes } from "../../../format";
import { useRoute } from "../../../route";
import { shortTypeName } from "../../../ui/name";
import { Answered } from "../../../ui/states";
import { NoObjects } from "../groups";
import { nest } from "../nest";
import { type ObjectSet, homeOf, requestOf } from "../set";
import { type DominatorsAnswer, linkToZoom, zoomOf, zoomWithin } from "./answer";
import { DominatorTree } from "./dominator-tree";
import { Treemap } from "./treemap";

const LEVELS = 5;

function Trail({ source, answer }: { source: string; answer: DominatorsAnswer }): VNode {
  const steps = [{ id: 0, name: "All", root: null }, ...answer.trail];
  return (
    <nav class="zoom-trail" aria-label="Zoom">
      {steps.map(({ id, name, root }) => (
        <a
          key={id}
          href={linkToZoom(source, id)}
          title={root ?? name}
          aria-current={id === answer.at ? "true" : undefined}
        >
          <span class="name">{shortTypeName(name)}</span>
        </a>
      ))}
      <span class="muted">{formatBytes(answer.retained)}</span>
    </nav>
  );
}

export function Dominators({ set }: { set: ObjectSet }): VNode {
  const source = homeOf(set);
  const request = { ...requestOf(set), at: zoomOf(source, useRoute().parameters.zoom), depth: LEVELS };
  const asked = useAnswer<DominatorsAnswer>("dominators", isReport ? { ...request, at: undefined } : request);
  return (
    <>
      <p class="explanation">
        Inside each box is what only its objects keep alive: let go of them, and the GC frees it all. Click a box to
        zoom in.
      </p>
      <Answered to={asked}>
        {(given) => {
          const answer = isReport ? zoomWithin(given, request.at) : given;
          const rows = nest(answer.rows);
          return (
            <>
              <Trail source={source} answer={answer} />
              {rows.length ? (
                <>
                  <Treemap source={source} rows={rows} />
                  <DominatorTree key={keyOf("dominators", request)} set={set} at={answer.at} rows={rows} />
                </>
              ) : (
                <NoObjects />
              )}
            </>
          );
        }}
      </Answered>
    </>
  );
}
