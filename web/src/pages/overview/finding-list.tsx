import type { VNode } from "preact";
import { formatBytes, formatChange } from "../../format";
import { linkWith, useRoute } from "../../route";
import type { Finding, WhyAnswer } from "./answers";
import { Badge } from "./finding";

const FEW = 3;

function amountOf({ bytes, bytes_change = 0, native_bytes_change = 0 }: Finding): string {
  const change = bytes_change + native_bytes_change;
  return change ? formatChange(change) : bytes ? formatBytes(bytes) : "";
}

/** One line for each finding but the `chosen`. A click chooses another. */
export function FindingList({ why, chosen }: { why: WhyAnswer; chosen?: Finding }): VNode | null {
  const showsAll = useRoute().parameters.all !== undefined;
  const all = [...why.findings, ...why.other_growth];
  const others = all.filter((finding) => finding !== chosen);
  const omitted = (why.findings_omitted ?? 0) + (why.other_growth_omitted ?? 0);
  if (!others.length) return null;
  return (
    <ul class="findings" aria-label="Other findings">
      {others.slice(0, showsAll ? undefined : FEW).map((finding, place) => (
        <li key={place}>
          <a href={linkWith({ finding: all.indexOf(finding) + 1 })} title={finding.title}>
            <Badge finding={finding} grewOnly={why.other_growth.includes(finding)} />
            <span class="name">{finding.title}</span>
            <span class="muted">{amountOf(finding)}</span>
          </a>
        </li>
      ))}
      {others.length > FEW && (
        <li class="muted">
          <a href={linkWith({ all: !showsAll })}>{showsAll ? "Show fewer" : `Show ${others.length - FEW} more`}</a>
          {showsAll && omitted > 0 && (
            <>
              <code>heapwhy why --top 0</code> lists another {omitted}.
            </>
          )}
        </li>
      )}
    </ul>
  );
}
