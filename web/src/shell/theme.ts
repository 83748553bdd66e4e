// Light or dark: as the system has it, until the user chooses.
import { useEffect, useState } from "preact/hooks";

export type Theme = "light" | "dark";

const system = matchMedia("(prefers-color-scheme: dark)");
const changes = new EventTarget();
const root = document.documentElement;

/** A browser may refuse storage, above all to a file. */
function withStorage<T>(work: (storage: Storage) => T): T | undefined {
  try {
    return work(localStorage);
  } catch {
    return undefined;
  }
}

function apply(theme?: string | null): void {
  root.dataset.theme = theme ?? (system.matches ? "dark" : "light");
  changes.dispatchEvent(new Event("change"));
}

const applyStored = (): void => apply(withStorage((storage) => storage.getItem("theme")));
system.addEventListener("change", applyStored);
applyStored();

export function chooseTheme(theme: Theme): void {
  withStorage((storage) => storage.setItem("theme", theme));
  apply(theme);
}

/** What draws on a canvas has to draw again when this changes. */
export function useTheme(): Theme {
  const [, setTheme] = useState(root.dataset.theme);
  useEffect(() => {
    const update = (): void => setTheme(root.dataset.theme);
    changes.addEventListener("change", update);
    return () => changes.removeEventListener("change", update);
  }, []);
  return root.dataset.theme === "dark" ? "dark" : "light";
}

/** The value of a variable of theme.css, such as "--accent". */
export function themeColor(name: string): string {
  return getComputedStyle(root).getPropertyValue(name).trim();
}
