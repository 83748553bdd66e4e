// Lays stacks out as boxes: the frames that stacks share from their outer end are one box, which forks where they part.
import type { Frame, StackGroup } from "./answer";

export interface Line {
  frame: Frame;
  /** How many more frames it stands for. */
  folded: number;
}

export interface Box {
  count: number;
  lines: Line[];
  /** The stacks that end here. */
  ends: StackGroup[];
  branches: Box[];
}

interface Stack {
  group: StackGroup;
  lines: Line[];
}

const placeOf = ({ frame }: Line): string => `${frame.function}\n${frame.line ?? ""}`;

/** Outermost first, from the user's first frame on. A run of the framework's frames becomes one, as does a recursion. */
function fold(frames: Frame[]): Line[] {
  const outermostOwn = frames.findLastIndex((frame) => !frame.framework && frame.assembly !== null);
  const shown = frames.slice(0, outermostOwn + 1 || undefined).reverse();
  const lines: Line[] = [];
  for (const frame of shown) {
    const line = { frame, folded: 0 };
    const last = lines.at(-1);
    const isInRun = outermostOwn >= 0 && frame.framework && last?.frame.framework;
    if (last && (isInRun || placeOf(last) === placeOf(line))) last.folded++;
    else lines.push(line);
  }
  return lines;
}

function branchesAt(stacks: Stack[], depth: number): Stack[][] {
  const branches = new Map<string, Stack[]>();
  for (const stack of stacks) {
    const line = stack.lines[depth];
    if (line) branches.set(placeOf(line), [...(branches.get(placeOf(line)) ?? []), stack]);
  }
  return [...branches.values()];
}

function boxOf(stacks: Stack[], start: number): Box {
  let end = start;
  while (branchesAt(stacks, end)[0]?.length === stacks.length) end++;
  return {
    count: stacks.reduce((sum, { group }) => sum + group.count, 0),
    lines: stacks[0]?.lines.slice(start, end) ?? [],
    ends: stacks.filter(({ lines }) => lines.length === end).map(({ group }) => group),
    branches: branchesAt(stacks, end).map((branch) => boxOf(branch, end)),
  };
}

/** They keep the order of `groups`, which is that of urgency. */
export function boxesOf(groups: StackGroup[], showsAllFrames: boolean): Box[] {
  const stacks = groups.map((group) => ({
    group,
    lines: showsAllFrames ? group.frames.map((frame) => ({ frame, folded: 0 })).reverse() : fold(group.frames),
  }));
  const frameless = stacks.filter(({ lines }) => !lines.length);
  return [...branchesAt(stacks, 0), ...(frameless.length ? [frameless] : [])].map((branch) => boxOf(branch, 0));
}
