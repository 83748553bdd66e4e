import { useEffect } from "preact/hooks";
import { ask, isReport } from "./client";

/** The view that is open goes first. */
const DELAY_MS = 300;

async function askInTurn(keys: string[], signal: AbortSignal): Promise<void> {
  for (const key of keys) await ask(key, signal, () => undefined);
}

/** Asks slow questions before the click that needs them. The server keeps the answers. */
export function useAhead(keys: string[]): void {
  const list = keys.join(" ");
  useEffect(() => {
    if (isReport || !list) return;
    const controller = new AbortController();
    // The view tells of a failure, if it is opened.
    const timer = setTimeout(() => void askInTurn(list.split(" "), controller.signal).catch(() => undefined), DELAY_MS);
    return () => {
      clearTimeout(timer);
      controller.abort();
    };
  }, [list]);
}
