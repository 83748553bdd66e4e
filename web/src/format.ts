// Numbers as the command line writes them.

const UNITS = ["KiB", "MiB", "GiB", "TiB"];
const MINUS = "−";

export function formatCount(count: number): string {
  return Math.round(count).toLocaleString("en-US").replace("-", MINUS);
}

export function formatBytes(bytes: number): string {
  let size = Math.abs(bytes);
  let unit = "B";
  for (const larger of UNITS) {
    if (size < 1023.95) break;
    size /= 1024;
    unit = larger;
  }
  return `${bytes < 0 ? MINUS : ""}${size.toFixed(unit === "B" ? 0 : 1)} ${unit}`;
}

export function formatChange(change: number, format: (value: number) => string = formatBytes): string {
  return (change > 0 ? "+" : "") + format(change);
}

export function formatSeconds(seconds: number): string {
  if (seconds > 0 && seconds < 1) return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  const minutes = Math.floor(whole / 60);
  return minutes < 120 ? `${minutes} min ${whole % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function formatShare(part: number, whole: number): string {
  const percent = whole ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.1 ? "<0.1%" : `${percent.toFixed(percent < 10 ? 1 : 0)}%`;
}

export function plural(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** A message of the command line, as a sentence. A file's name at its start keeps its case. */
export function asSentence(message: string): string {
  const text = message.replace(/^[a-z](?=[a-z]*[ ,])/, (letter) => letter.toUpperCase());
  return /[.?!]$/.test(text) ? text : `${text}.`;
}
