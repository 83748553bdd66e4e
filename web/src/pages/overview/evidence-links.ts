import { linkTo } from "../../route";
import type { Selection } from "../../shell/selection";
import type { Finding } from "./answers";

const OF_THREADS = ["deadlock", "starvation", "blocked-pool", "stuck-threads", "blocked-finalizer", "threads"];
const OF_CHURN = ["large-churn", "gc-time"];

/** The views that bear a finding out, of those that the file has the data for. */
export function evidenceLinks(
  finding: Finding,
  { file, snapshot }: Selection,
  baseline: string | undefined,
): [text: string, link: string][] {
  const { kind, type, memory, own_frame, stack_basis } = finding;
  const links: [string, string][] = [];
  // A finding is of the last snapshot, whichever the user has chosen.
  const add = (text: string, page: string, parameters = {}): void =>
    void links.push([text, linkTo(page, { snapshot: undefined, ...parameters })]);
  const hasGrown = baseline !== undefined && finding.bytes_change !== undefined;
  if (snapshot && OF_THREADS.includes(kind)) add("The threads", "threads");
  if (snapshot && kind === "never-resumes") add("The async calls", "threads", { view: "async" });
  if (snapshot && type) add("What holds them", "heap", { type, baseline: hasGrown ? baseline : undefined });
  if (stack_basis && file.stack_kinds.includes(memory)) {
    const cost = OF_CHURN.includes(kind) ? "allocated" : undefined;
    add("Where it is allocated", "allocations", { kind: memory, cost, function: own_frame?.function });
  }
  if (snapshot && hasGrown) add("What else grew", "compare", { baseline });
  if (snapshot && !links.length) add("The heap", "heap");
  return links;
}
