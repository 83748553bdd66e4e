// Which stacks and which cost a page is about, and the requests and links that follow from that.
import { type Parameters, isReport } from "../../api/client";
import type { StackKind } from "../../api/sources";
import { type Asked, useAnswer } from "../../api/use-answer";
import { usePace } from "../../api/use-pace";
import { linkWith } from "../../route";
import { useSelection } from "../../shell/selection";
import type { Frame, Summary } from "./answers";
import type { Cost } from "./costs";

const MOST_ROWS = 200;
const SECONDS_BETWEEN_READINGS = 10;

export interface Question {
  kind: StackKind;
  cost: Cost;
  /** What shares are of. */
  total: number;
  /** Those that the page shows already. */
  warnings: string[];
  /** Of every request. Defaults are left out, so that a report has few to store. */
  parameters: Parameters;
}

/** The parameters of the URL that only make sense within one view. */
export const OF_ONE_VIEW = {
  zoom: undefined,
  open: undefined,
  function: undefined,
  assembly: undefined,
  line: undefined,
};

/** A recording that grows is read whole for each new version. */
export function useVersion(): string {
  const { file } = useSelection();
  return usePace(file.version, file.is_growing ? SECONDS_BETWEEN_READINGS : 0);
}

export function useStacks<T extends Summary>(parameters: Parameters | null): Asked<T> {
  return useAnswer<T>("stacks", parameters, useVersion());
}

/** For what refines an answer that is already there, and which a report does not store. */
export function useFinerStacks<T extends Summary>(parameters: Parameters | null): Asked<T> {
  return useStacks<T>(isReport ? null : parameters);
}

export function topList(parameters: Parameters): Parameters {
  return { ...parameters, brief: true, top: MOST_ROWS };
}

export function linkToFunction(frame: Pick<Frame, "function"> & Partial<Frame>): string {
  return linkWith({
    ...OF_ONE_VIEW,
    view: undefined,
    function: frame.function,
    assembly: frame.assembly,
    line: frame.line ?? undefined,
  });
}
