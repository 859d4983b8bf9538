// Building elements and wording values. Text only ever enters the page as text nodes.

export const $ = (id) => document.getElementById(id);

/** `el("p.soft", {onclick}, "text", child)`. Children that are false or null are left out. */
export function el(name, ...parts) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const part of parts.flat()) {
    if (part === false || part == null) continue;
    if (part.constructor !== Object) {
      element.append(part);
      continue;
    }
    for (const [key, value] of Object.entries(part)) {
      if (key === "style") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
      else if (key.startsWith("on")) element[key] = value;
      else element.setAttribute(key, value);
    }
  }
  return element;
}

/** Gives `parent` these children unless it has their like, and keeps the keyboard's place. */
export function fill(parent, ...children) {
  const next = el("div", ...children);
  const same = (child, index) => child.isEqualNode(parent.childNodes[index]);
  if (next.childNodes.length === parent.childNodes.length && [...next.childNodes].every(same)) return;
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...next.childNodes);
  if (focused) parent.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

export const number = (value) => value.toLocaleString("en");
export const percent = (part, whole) => `${Math.floor((100 * part) / (whole || 1))}%`;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
/** Leaves a first word that may be a name, such as `n01`, as it is. */
export const capital = (text) => text.replace(/^[a-z](?=[a-z]*(?:[ ,:;]|$))/, (letter) => letter.toUpperCase());

/** The daemon's sentences quote commands and keys in backticks. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? el("code", part) : part));

export function duration(seconds) {
  if (seconds < 9.95) return `${Math.max(seconds, 0).toFixed(1)} s`;
  const whole = Math.round(seconds);
  const pair = (size, unit, smaller, smallUnit) =>
    `${Math.floor(whole / size)} ${unit} ${Math.floor((whole % size) / smaller)} ${smallUnit}`;
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return pair(60, "min", 1, "s");
  return whole < 86400 ? pair(3600, "h", 60, "min") : pair(86400, "d", 3600, "h");
}

export function ago(seconds) {
  if (seconds < 60) return "under a minute";
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}

const clockFormat = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const dayFormat = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });
export const day = (time) => dayFormat.format(new Date(time));
export const clock = (time) => el("time", { datetime: time }, clockFormat.format(new Date(time)));

/** Names in natural order, as ranges over their last number: `r1c2b[01-14]`. */
export function fold(names, limit = 6) {
  const groups = new Map();
  for (const name of names) {
    const [, before, digits, after] = /^(.*?)(\d*)(\D*)$/.exec(name);
    const key = `${before}/${after}`;
    if (!groups.has(key)) {
      if (groups.size === limit) break;
      groups.set(key, { before, after, runs: [] });
    }
    const { runs } = groups.get(key);
    if (runs.length && Number(runs.at(-1).at(-1)) + 1 === Number(digits)) runs.at(-1)[1] = digits;
    else runs.push([digits]);
  }
  const shown = [...groups.values()].map(({ before, after, runs }) => {
    const range = runs.slice(0, 40).map((run) => run.join("-")).join(",") + (runs.length > 40 ? ",…" : "");
    return runs.length === 1 && runs[0].length === 1 ? before + range + after : `${before}[${range}]${after}`;
  });
  const last = [...groups.values()].at(-1);
  const whole = !last || groups.size < limit || names.at(-1).startsWith(last.before);
  return shown.join(", ") + (whole ? "" : ", …");
}

/** The items that share a key, in the order in which each key first comes. */
export function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return [...groups.values()];
}
