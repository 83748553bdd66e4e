import "./verdict.css";
import type { VNode } from "preact";
import { isReport } from "../../api/client";
import type { Source } from "../../api/sources";
import { useAnswer } from "../../api/use-answer";
import { usePace } from "../../api/use-pace";
import { formatSeconds, plural } from "../../format";
import { linkWith, useRoute } from "../../route";
import { rangeParameters, useSelection } from "../../shell/selection";
import type { WhyAnswer } from "./answers";
import { FindingInFull } from "./finding";
import { FindingList } from "./finding-list";
import { olderFile } from "./older-file";
import { Steady } from "./steady";

const SECONDS_BETWEEN_VERDICTS = 10;
const VERDICTS = { leak: "Leak", "no-leak": "No leak", unknown: "No verdict" };

/** Snapshots are costly to read, so the verdict of a growing file that has some waits for the next. */
function useVerdictVersion(secondsPerPoint: number): string {
  const { file } = useSelection();
  const paced = usePace(file.version, SECONDS_BETWEEN_VERDICTS * Math.max(secondsPerPoint, 1));
  return file.is_growing ? String(file.snapshots.at(-1)?.taken_at ?? paced) : `ended ${file.version}`;
}

function Basis({ why, older, isAlone }: { why: WhyAnswer; older?: Source; isAlone: boolean }): VNode {
  const { file, range } = useSelection();
  const count = why.snapshots.length;
  const lacks = [...new Set(why.unavailable.map(({ needs }) => needs))].map((lack) => {
    const subjects = why.unavailable.filter(({ needs }) => needs === lack).map(({ subject }) => subject);
    return `It takes ${lack} to look for ${subjects.join(", ")}.`;
  });
  return (
    <div class="basis muted">
      From {count ? plural(count, "snapshot") : "a recording without snapshots"}
      {why.window_seconds ? ` over ${formatSeconds(why.window_seconds)}` : ""}
      {range && ", in this time range"}
      {older && !isAlone && `, since ${older.name}`}.{" "}
      {file.is_growing && !isReport && count > 0 && "It is renewed with the next snapshot. "}
      {older && (
        <a href={linkWith({ alone: !isAlone, finding: undefined })}>
          {isAlone ? `Compare with ${older.name}` : "Judge this file alone"}
        </a>
      )}
      {lacks.length > 0 && (
        <details>
          <summary>What could not be looked for</summary>
          {lacks.join(" ")}
        </details>
      )}
    </div>
  );
}

function Conclusion({ why, isMinor }: { why: WhyAnswer; isMinor: boolean }): VNode | null {
  const [first = "", ...rest] = why.summary;
  if (why.verdict === "leak") return null;
  return (
    <div class={isMinor ? "headline minor" : "headline"}>
      <span class={`badge ${why.verdict}`}>{VERDICTS[why.verdict]}</span>
      <div>
        {isMinor ? first : <h1>{first}</h1>} <span class="muted">{rest.join(" ")}</span>
      </div>
    </div>
  );
}

/** The worst finding leads, unless it is only waste. */
function Findings({ why, baseline }: { why: WhyAnswer; baseline?: string }): VNode {
  const all = [...why.findings, ...why.other_growth];
  const leads = why.findings[0] && why.findings[0].class !== "waste";
  const chosen = all[Number(useRoute().parameters.finding) - 1] ?? (leads ? all[0] : undefined);
  return (
    <>
      {!chosen && <Conclusion why={why} isMinor={false} />}
      {chosen && <FindingInFull finding={chosen} grewOnly={why.other_growth.includes(chosen)} baseline={baseline} />}
      <FindingList why={why} chosen={chosen} />
      {chosen && <Conclusion why={why} isMinor />}
    </>
  );
}

export function Verdict({ secondsPerPoint }: { secondsPerPoint: number }): VNode {
  const selection = useSelection();
  const { file, range, snapshots } = selection;
  const isAlone = useRoute().parameters.alone !== undefined;
  const older = olderFile(selection);
  const against = isAlone ? undefined : older;
  const request = { source: file.id, baseline: against?.id, ...rangeParameters(range) };
  const asked = useAnswer<WhyAnswer>("why", request, useVerdictVersion(secondsPerPoint));
  const first = against?.snapshots[0] ?? (snapshots.length > 1 ? snapshots[0] : undefined);
  return (
    <section class="card verdict" aria-label="Verdict">
      <Steady to={asked}>
        {(why) => (
          <>
            <Findings why={why} baseline={first?.id} />
            <Basis why={why} older={older} isAlone={isAlone} />
          </>
        )}
      </Steady>
    </section>
  );
}
