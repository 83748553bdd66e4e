import { useEffect, useState } from "preact/hooks";
import { type Answer, type Failure, type Parameters, asFailure, ask, keyOf } from "./client";

/** At most one of the three is set. None is, at the start of a wait. */
export interface Asked<T> {
  answer?: T;
  failure?: Failure;
  progress?: string;
}

/**
 * Asks `route`, unless `parameters` is null. It asks again whenever `version` changes, and shows the older answer
 * meanwhile. Leaving the page gives the question up.
 */
export function useAnswer<T extends Answer>(route: string, parameters: Parameters | null, version?: unknown): Asked<T> {
  const key = parameters && keyOf(route, parameters);
  const [state, setState] = useState<Asked<T> & { key?: string }>({});
  const [isWaiting, setWaiting] = useState(false);
  // A file that grows faster than it is read would otherwise never get its answer.
  const [askedVersion, setAskedVersion] = useState(version);
  useEffect(() => {
    if (!isWaiting) setAskedVersion(version);
  }, [isWaiting, version]);

  useEffect(() => {
    if (key === null) return;
    const controller = new AbortController();
    const { signal } = controller;
    const settle = (outcome: Asked<T>): void => {
      if (signal.aborted) return;
      setState({ key, ...outcome });
      setWaiting(false);
    };
    const showProgress = (progress: string): void => {
      if (!signal.aborted) setState((old) => (old.key === key && old.answer ? old : { key, progress }));
    };
    setWaiting(true);
    ask(key, signal, showProgress).then(
      (answer) => settle({ answer: answer as T }),
      (error: unknown) => settle({ failure: asFailure(error) }),
    );
    return () => controller.abort();
  }, [key, askedVersion]);
  return state.key === key ? state : {};
}
