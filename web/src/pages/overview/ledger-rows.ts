// How the rows of `memory` are coloured and explained.

export interface RowLook {
  color: string;
  help?: string;
}

const [HEAP, NATIVE, RUNTIME, FILES, REST] = ["1", "2", "3", "4", "rest"];

/** What holds nothing of use is paler than its kin. */
function look(series: string, strength: number, help: string): RowLook {
  return { color: `color-mix(in srgb, var(--series-${series}) ${strength}%, var(--surface))`, help };
}

const LOOKS = new Map(
  Object.entries({
    "GC heap: live": look(HEAP, 100, "Objects that a root reaches"),
    "GC heap: dead": look(HEAP, 70, "Garbage that is not yet collected"),
    "GC heap: free": look(HEAP, 55, "Gaps between objects"),
    "GC heap: committed but unused": look(HEAP, 40, "Room for new objects"),
    "GC bookkeeping": look(RUNTIME, 45, "The GC's tables"),
    "loader heaps": look(RUNTIME, 100, "The runtime's records of types and methods"),
    "JIT code": look(RUNTIME, 80, "Compiled methods"),
    "thread stacks": look(RUNTIME, 60, "The pages that threads have touched"),
    "malloc: in use": look(NATIVE, 100, "Native blocks, the runtime's included"),
    "malloc: free but kept": look(NATIVE, 50, "Freed, but not given back"),
    assemblies: look(FILES, 100, "Mapped .dll files"),
    "native libraries": look(FILES, 75, "Mapped .so files"),
    "mapped files": look(FILES, 55, "Files mapped as data"),
    "shared memory": look(FILES, 40, "memfds and /dev/shm"),
    "heapwhy agent": look(REST, 60, "The cost of recording"),
    "this process: private": look(HEAP, 100, "Heaps and stacks"),
    "this process: shared": look(HEAP, 60, "What it maps shared"),
    "other processes": look(NATIVE, 100, "Their anonymous memory"),
    "page cache": look(FILES, 55, "Files that were read or written"),
    tmpfs: look(FILES, 100, "Files that live in memory"),
    kernel: look(RUNTIME, 100, "Page tables and caches"),
    sockets: look(RUNTIME, 60, "Network buffers"),
  }),
);

export function lookOf(row: string): RowLook {
  return LOOKS.get(row) ?? look(REST, 100, "Of no known use");
}
