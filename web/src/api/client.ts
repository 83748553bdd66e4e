// Asks the server, or in an exported report the answers that were stored in it.

/** What is undefined, false or empty is left out. A list repeats its name. */
export type Parameters = Record<string, string | number | boolean | string[] | undefined>;

/** What every answer has. */
export interface Answer {
  warnings: string[];
  next?: string;
}

export class Failure extends Error {
  constructor(
    message: string,
    readonly hint: string | null,
    /** The file has no such thing, and nothing went wrong. */
    readonly isLack = false,
  ) {
    super(message);
  }
}

export function asFailure(error: unknown): Failure {
  return error instanceof Failure ? error : new Failure(String(error), null);
}

interface Refusal {
  error: string;
  hint: string | null;
}

const AT_WORK = 202;
const NO_SUCH_ANSWER = 422;
/** The server takes 64 KiB with the headers, and hangs up on more. */
const LONGEST_KEY = 60_000;

const storedText = document.getElementById("answers")?.textContent;
const stored = storedText ? new Map(Object.entries(JSON.parse(storedText) as Record<string, string>)) : undefined;
const token = new URLSearchParams(location.search).get("token") ?? "";

/** Whether this is an exported file, without a server. */
export const isReport = stored !== undefined;

export function queryOf(parameters: Parameters): string {
  const pairs = Object.entries(parameters)
    .flatMap(([name, value]) => (Array.isArray(value) ? value.toSorted() : [value]).map((one) => [name, one] as const))
    .filter(([, value]) => value !== undefined && value !== false && value !== "")
    .sort(([a], [b]) => Number(a > b) - Number(a < b))
    .map(([name, value]) => `${name}=${encodeURIComponent(value === true ? 1 : (value ?? ""))}`);
  return pairs.length ? `?${pairs.join("&")}` : "";
}

/** The same as request_key() in src/server/request.c. */
export function keyOf(route: string, parameters: Parameters): string {
  return route + queryOf(parameters);
}

/** A whole number that JavaScript would round, such as a hash, comes as its digits. */
function parse(json: string): unknown {
  if (!/[ :]-?\d{16}/.test(json)) return JSON.parse(json);
  return JSON.parse(json, (_, value: unknown, context?: { source: string }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? `about ${Number(value)}`) : value,
  );
}

async function send(key: string, options: RequestInit): Promise<{ status: number; body: unknown }> {
  if (key.length > LONGEST_KEY)
    throw new Failure("This question is too long to send", "Shorten it, or ask it on the command line.");
  try {
    const response = await fetch(`api/${key}`, { ...options, headers: { Authorization: `Bearer ${token}` } });
    return { status: response.status, body: parse(await response.text()) };
  } catch {
    throw new Failure("The server does not answer", "Start `heapwhy view` again, and open the URL that it prints.");
  }
}

function accept(body: unknown, isLack: boolean): unknown {
  const { error, hint } = body as Partial<Refusal>;
  // In an answer, `error` is that of an estimate.
  if (typeof error === "string") throw new Failure(error, hint ?? null, isLack);
  return body;
}

/** src/cli/view/report.c packs it. */
async function unpack(base64: string): Promise<unknown> {
  const packed = new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))]);
  return parse(await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).text());
}

export async function ask(key: string, signal: AbortSignal, onProgress: (text: string) => void): Promise<unknown> {
  if (stored) {
    const missing = {
      error: "This report does not hold that",
      hint: "`heapwhy view` on its recording answers every question.",
    };
    const packed = stored.get(key);
    return accept(packed ? await unpack(packed) : missing, true);
  }
  for (;;) {
    const { status, body } = await send(key, { signal });
    if (status !== AT_WORK) return accept(body, status === NO_SUCH_ANSWER);
    onProgress((body as { progress: string }).progress);
  }
}

/** For the children of a row, which have no room for progress. */
export function fetchAnswer<T extends Answer>(route: string, parameters: Parameters, signal: AbortSignal): Promise<T> {
  return ask(keyOf(route, parameters), signal, () => undefined) as Promise<T>;
}

export async function post(route: string): Promise<void> {
  accept((await send(route, { method: "POST" })).body, false);
}
