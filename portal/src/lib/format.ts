// Numbers and times for people. The words are English; digits and dates follow the browser's locale.

const plain = new Intl.NumberFormat();
const compact = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat("en");
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
] as const;

export const number = (value: number): string => plain.format(value);
export const shortNumber = (value: number): string => compact.format(value);
export const counted = (count: number, one: string, many = `${one}s`): string =>
  `${number(count)} ${count === 1 ? one : many}`;

/** Rounds down, so that 100% means that nothing failed. */
export const percent = (part: number, whole: number): string =>
  whole ? `${number(Math.floor((part * 1000) / whole) / 10)}%` : "–";

export function duration(seconds: number): string {
  const [size, unit] =
    seconds >= 172800
      ? [86400, "d"]
      : seconds >= 7200
        ? [3600, "h"]
        : seconds >= 120
          ? [60, "min"]
          : seconds >= 1 || seconds === 0
            ? [1, "s"]
            : [0.001, "ms"];
  const value = seconds / size;
  return `${number(value < 10 ? Math.round(value * 10) / 10 : Math.round(value))} ${unit}`;
}

export function fromNow(time: string): string {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  return unit ? relative.format(Math.round(seconds / size), unit) : "just now";
}

function dateFormat(options: Intl.DateTimeFormatOptions): (time: string) => string {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (time) => format.format(new Date(time));
}

const DAY = { month: "short", day: "numeric" } as const;
const CLOCK = { hour: "numeric", minute: "2-digit" } as const;
export const day = dateFormat(DAY);
export const clock = dateFormat(CLOCK);
export const dayAndClock = dateFormat({ ...DAY, ...CLOCK });
export const moment = dateFormat({ ...DAY, ...CLOCK, second: "2-digit" });
export const fullTime = dateFormat({ dateStyle: "medium", timeStyle: "long" });

/** Messages from the database start in lower case and have no full stop. */
export const sentence = (text: string): string =>
  text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

export const words = (name: string): string => sentence(name.replaceAll("_", " ")).slice(0, -1);

/** Between a datetime-local input, which is in the browser's time zone, and RFC 3339. */
export const fromLocalInput = (value: string): string => (Date.parse(value) ? new Date(value).toISOString() : "");
export function toLocalInput(time: string | null): string {
  const date = new Date(time ?? NaN);
  return date.getTime() ? new Date(date.getTime() - date.getTimezoneOffset() * 60000).toISOString().slice(0, 16) : "";
}
