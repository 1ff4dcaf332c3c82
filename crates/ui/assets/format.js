// Numbers and names as words, and small helpers for lists.

export const unique = (items) => [...new Set(items)];
export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
/** An address may name what this sweep does not have. */
export const oneOf = (values, wanted) => (values.includes(wanted) ? wanted : values[0]);

export const dotted = (parts) => parts.filter(Boolean).join(" · ");
export const words = (code) => code.replaceAll("_", " ");
export const count = (n) => (n === null ? "unknown" : Math.round(n).toLocaleString("en"));
export const points = (value) => (value === null ? "–" : value.toFixed(1));
export const signed = (value) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(1);
export const span = (ends) => (ends ? `${points(ends[0])} to ${points(ends[1])}` : "");
export const pValue = (p) => (p < 0.001 ? "< 0.001" : p.toFixed(3));
export const time = (rfc3339) => rfc3339.replace("T", " ").replace(/:\d\dZ$/, " UTC");
export const systemName = (row) =>
  row.setting === "readback" ? `${row.system} (readback)` : row.system;

export const conclusion = (difference) =>
  ({
    depends_on_failures: "depends on the failed questions",
    too_few_histories: `too few histories: about ${difference.histories_needed} would do`,
    tie: "a tie",
  })[difference.conclusion] ?? words(difference.conclusion);

const short = (value) => value.toLocaleString("en", { maximumSignificantDigits: 2 });

export function dollars(usd) {
  if (usd === null) return "unknown";
  return `$${usd >= 0.1 ? usd.toFixed(2) : short(usd)}`;
}

export function duration(seconds) {
  if (seconds === null) return "–";
  const units = Object.entries({ h: 3600, min: 60, s: 1 });
  const [unit, size] = units.find(([, size]) => seconds >= size) ?? ["ms", 0.001];
  return `${short(seconds / size)} ${unit}`;
}

/** Takes a report's `cost`, or a status's `spending`. */
export function spent({ usd, calls, unpriced_calls: unpriced, usd_unknown_max: onTop }) {
  return dotted([
    calls > unpriced && `${dollars(usd)} paid for ${count(calls - unpriced)} calls`,
    onTop > 0 && `up to ${dollars(onTop)} more for calls of unknown size`,
    unpriced > 0 && `${count(unpriced)} calls of unknown cost`,
    calls === 0 && "no paid calls",
  ]);
}
