// The part of the library that the page uses. It comes without types.
declare module "d3-flame-graph" {
  import type { HierarchyNode } from "d3-hierarchy";

  export interface FlameGraph<Datum> {
    (selection: unknown): void;
    width(pixels: number): this;
    cellHeight(pixels: number): this;
    minFrameSize(pixels: number): this;
    inverted(isRootOnTop: boolean): this;
    transitionDuration(milliseconds: number): this;
    label(tooltip: (node: HierarchyNode<Datum>) => string): this;
  }

  export default function flamegraph<Datum>(): FlameGraph<Datum>;
}
