import { useEffect, useRef, useState } from "preact/hooks";

/** Follows `version`, but changes at most once in so many seconds. For what is costly to ask of a growing file. */
export function usePace(version: string, seconds: number): string {
  const [paced, setPaced] = useState(version);
  const changedAt = useRef(performance.now());
  useEffect(() => {
    if (paced === version) return;
    const follow = (): void => {
      changedAt.current = performance.now();
      setPaced(version);
    };
    const timer = setTimeout(follow, changedAt.current + seconds * 1000 - performance.now());
    return () => clearTimeout(timer);
  }, [paced, version, seconds]);
  return paced;
}
