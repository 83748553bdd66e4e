// Where the user is. All of it is in the URL's fragment, so every view has a link, and Back works.
import { useEffect, useState } from "preact/hooks";
import { type Parameters, queryOf } from "./api/client";

export interface Route {
  page: string;
  parameters: Partial<Record<string, string>>;
}

/** These hold on every page: see shell/selection.ts. */
const SHARED = ["file", "snapshot", "from", "to"];

function currentRoute(): Route {
  const [, page = "", query = ""] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { page, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

export function useRoute(): Route {
  const [, setHash] = useState(location.hash);
  useEffect(() => {
    const update = (): void => setHash(location.hash);
    update();
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return currentRoute();
}

/** A link to `page`, with the same file, snapshot and time range. */
export function linkTo(page: string, parameters: Parameters = {}): string {
  const current = currentRoute().parameters;
  return `#/${page}${queryOf({ ...Object.fromEntries(SHARED.map((name) => [name, current[name]])), ...parameters })}`;
}

/** A link to this view with some parameters changed. Undefined removes one. */
export function linkWith(changes: Parameters): string {
  const { page, parameters } = currentRoute();
  return `#/${page}${queryOf({ ...parameters, ...changes })}`;
}

/** The browser's own event can come after the next key, which would then act on the old view. */
function announce(): void {
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function go(link: string): void {
  location.hash = link;
  announce();
}

/** For a change that Back should pass over, such as each letter of a search. */
export function replace(link: string): void {
  location.replace(link);
  announce();
}

/** The parameter's value if it is one of `choices`, and else the first of them. */
export function choiceOf<T extends string>(value: string | undefined, choices: readonly [T, ...T[]]): T {
  return choices.find((choice) => choice === value) ?? choices[0];
}
