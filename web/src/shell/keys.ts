import { useEffect } from "preact/hooks";
import { go, linkTo } from "../route";
import { PAGES } from "./pages";

function onKey(event: KeyboardEvent): void {
  const isTyping = event.target instanceof Element && event.target.matches("input[type=search], textarea, select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const page = /^[1-9]$/.test(event.key) ? PAGES[Number(event.key) - 1] : undefined;
  const search = event.key === "/" ? document.querySelector<HTMLElement>("input[type=search], textarea") : null;
  if (page) go(linkTo(page.name));
  search?.focus();
  if (page ?? search) event.preventDefault();
}

/** A digit opens that tab, and a slash goes to the search box. */
export function useShortcuts(): void {
  useEffect(() => {
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
}
