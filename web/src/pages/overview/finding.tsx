import type { VNode } from "preact";
import { formatBytes, formatChange, formatCount, formatSeconds } from "../../format";
import { useSelection } from "../../shell/selection";
import { Prose } from "../../ui/states";
import { COUNTED, type Finding } from "./answers";
import { evidenceLinks } from "./evidence-links";
import { HolderTrail, StackTrail } from "./trails";

const CLASSES = { leak: "Leak", cause: "Cause", suspect: "Suspect", waste: "Waste" };
const DEATHS: Partial<Record<string, string>> = { "oom-kill": "Killed", "gc-hard-limit": "Died", crash: "Crashed" };
const LIMITS = {
  container: "until the container's limit",
  gc: "until the GC's hard limit",
  machine: "until the machine is full",
  descriptors: "until the limit of descriptors",
};
const DAY = 24 * 3600;

/** `grewOnly` is for what grew, but not like a leak. */
export function Badge({ finding, grewOnly }: { finding: Finding; grewOnly: boolean }): VNode {
  if (grewOnly || finding.kind === "large-holder") return <span class="badge">{grewOnly ? "Grew" : "Large"}</span>;
  const death = DEATHS[finding.kind];
  return <span class={`badge ${death ? "leak" : finding.class}`}>{death ?? CLASSES[finding.class]}</span>;
}

function formatWait(seconds: number): string {
  if (seconds > 365 * DAY) return "over a year";
  if (seconds > 2 * DAY) return `${Math.round(seconds / DAY)} days`;
  return seconds > 2 * 3600 ? `${Math.round(seconds / 3600)} h` : formatSeconds(Math.max(seconds, 1));
}

function figuresOf(finding: Finding): [value: string, meaning: string][] {
  const { bytes, bytes_change, bytes_per_second, native_bytes_change, limit, seconds_to_limit } = finding;
  const about = finding.estimated ? "≈ " : "";
  const figures: [string, string][] = [];
  for (const things of COUNTED) {
    const count = finding[things];
    if (typeof count === "object") figures.push([`${formatCount(count.before)} → ${formatCount(count.now)}`, things]);
  }
  const rate = bytes_per_second ? `, at ${formatBytes(bytes_per_second)}/s` : "";
  if (bytes_change) figures.push([about + formatChange(bytes_change), `growth${rate}`]);
  if (native_bytes_change) figures.push([`≈ ${formatChange(native_bytes_change)}`, "native memory with it"]);
  if (bytes && finding.kind !== "dynamic-assemblies" && !DEATHS[finding.kind])
    figures.push([about + formatBytes(bytes), "in all"]);
  if (typeof limit === "string" && seconds_to_limit !== undefined)
    figures.push([formatWait(seconds_to_limit), LIMITS[limit]]);
  return figures;
}

/** `baseline` is the snapshot that it grew from. */
export function FindingInFull(props: { finding: Finding; grewOnly: boolean; baseline?: string }): VNode {
  const { finding, grewOnly, baseline } = props;
  const figures = figuresOf(finding);
  const links = evidenceLinks(finding, useSelection(), baseline);
  return (
    <article class="finding" aria-label="Finding">
      <div class="headline">
        <Badge finding={finding} grewOnly={grewOnly} />
        <h1>{finding.title}</h1>
      </div>
      <div class="finding-words">
        {figures.length > 0 && (
          <ul class="figures">
            {figures.map(([value, meaning]) => (
              <li key={meaning}>
                <b>{value}</b> <span class="muted">{meaning}</span>
              </li>
            ))}
          </ul>
        )}
        {finding.evidence.length > 0 && (
          <p>
            <Prose text={finding.evidence.join(" ")} />
          </p>
        )}
        {finding.also_held_by.map(({ holder }) => (
          <p key={holder}>
            They are also held by <code>{holder}</code>, which must let go of them too.
          </p>
        ))}
        {finding.kind !== "large-holder" && (
          <p class="advice">
            <Prose text={finding.advice} />
          </p>
        )}
        <nav class="evidence" aria-label="Evidence">
          {links.map(([text, link]) => (
            <a key={text} class="chip" href={link}>
              {text}
            </a>
          ))}
        </nav>
      </div>
      {(finding.path ?? finding.stack) && (
        <div class="trails">
          {finding.path && <HolderTrail path={finding.path} holder={finding.holder} />}
          {finding.stack && <StackTrail finding={finding} stack={finding.stack} />}
        </div>
      )}
    </article>
  );
}
