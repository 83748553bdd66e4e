import type { FunctionComponent } from "preact";
import { isReport } from "../api/client";
import { ComparePage } from "../pages/compare/compare-page";
import { HeapPage } from "../pages/heap/heap-page";
import { OverviewPage } from "../pages/overview/overview-page";
import { SqlPage } from "../pages/sql/sql-page";
import { AllocationsPage } from "../pages/stacks/allocations-page";
import { CpuPage } from "../pages/stacks/cpu-page";
import { ThreadsPage } from "../pages/threads/threads-page";

export interface Page {
  /** In the URL. */
  name: string;
  title: string;
  Component: FunctionComponent;
  /** Whether it shows one snapshot, so that the user has to be able to choose it. */
  showsSnapshot?: boolean;
}

/** In the order of their tabs. */
export const PAGES: [Page, ...Page[]] = [
  { name: "overview", title: "Overview", Component: OverviewPage, showsSnapshot: true },
  { name: "heap", title: "Heap", Component: HeapPage, showsSnapshot: true },
  { name: "compare", title: "Compare", Component: ComparePage },
  { name: "allocations", title: "Allocations", Component: AllocationsPage },
  { name: "cpu", title: "CPU", Component: CpuPage },
  { name: "threads", title: "Threads", Component: ThreadsPage, showsSnapshot: true },
  ...(isReport ? [] : [{ name: "sql", title: "SQL", Component: SqlPage, showsSnapshot: true }]),
];
