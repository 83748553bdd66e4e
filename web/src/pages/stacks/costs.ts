// What can be counted of each kind of stack, in words for someone who does not know the GC.
import type { StackKind } from "../../api/sources";
import { formatBytes, formatCount, formatSeconds } from "../../format";
import type { Summary } from "./answers";

export interface Cost {
  /** As --cost spells it. */
  name: string;
  /** Of its total in an answer. */
  key: string;
  title: string;
  help: string;
  format: (value: number) => string;
}

function cost(name: string, key: string, title: string, help: string): Cost {
  return { name, key, title, help, format: key.endsWith("_count") ? formatCount : formatBytes };
}

function ofHeap(things: string, temporary: string): Cost[] {
  return [
    cost("live", "live_bytes", "Live at the end", "Not yet freed or collected, whenever it was allocated"),
    cost("peak", "peak_bytes", "At the peak", "Live when all memory of this kind was at its highest"),
    cost("peak-count", "peak_count", `${things} at the peak`, "How many were live at that moment"),
    cost("allocated", "allocated_bytes", "Allocated", "All that was allocated, also if it was freed again"),
    cost("count", "allocated_count", "Allocations", "How often something was allocated"),
    cost("temporary", "temporary_count", "Temporary", temporary),
  ];
}

const formatTime = (seconds: number): string =>
  seconds >= 1 && seconds < 10 ? `${seconds.toFixed(2)} s` : formatSeconds(seconds);

export const COSTS: Record<StackKind, Cost[]> = {
  managed: ofHeap("Objects", "Objects that died at their first GC"),
  malloc: ofHeap("Blocks", "Blocks that were freed before their thread's next call"),
  mmap: [
    cost("resident", "resident", "Resident", "In RAM at the end: the sum of the next three"),
    cost("private-dirty", "private_dirty", "Private dirty", "Written by this process: only swap can take it"),
    cost("private-clean", "private_clean", "Private clean", "Unchanged pages of files, which the kernel can drop"),
    cost("shared", "shared", "Shared", "Pages that other processes have mapped too"),
    cost("live", "live_bytes", "Address space", "Accessible at the end, whether or not it is in RAM"),
    cost("peak", "peak_bytes", "Space at the peak", "The address space when it was at its largest"),
    cost("peak-count", "peak_count", "Maps at the peak", "How many mappings there were at that moment"),
    cost("allocated", "allocated_bytes", "Ever mapped", "All address space that was mapped, also if it was unmapped"),
    cost("count", "allocated_count", "Calls", "How often something was mapped"),
    cost("temporary", "temporary_count", "Temporary", "Mappings that were gone before their thread's next call"),
  ],
  cpu: [
    { name: "cpu", key: "seconds", title: "CPU time", help: "While a thread was running", format: formatTime },
    {
      name: "wall",
      key: "seconds",
      title: "Wall time",
      help: "Waiting too, summed over the threads",
      format: formatTime,
    },
  ],
};

/** Undefined if the file cannot tell. */
export function totalOf(answer: Summary, { key }: Cost): number | undefined {
  const total = (answer as unknown as Record<string, unknown>)[key];
  return typeof total === "number" ? total : undefined;
}

export function formatError(error: number | null | undefined): string {
  return typeof error === "number" ? `±${Math.ceil(Number((error * 100).toFixed(2)))}%` : "";
}
