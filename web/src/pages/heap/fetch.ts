import { type Answer, type Parameters, ask, keyOf } from "../../api/client";

/** For the children of a row, which have no room for progress. */
export function fetchAnswer<T extends Answer>(route: string, parameters: Parameters, signal: AbortSignal): Promise<T> {
  return ask(keyOf(route, parameters), signal, () => undefined) as Promise<T>;
}
