// What each state means to the page.

import { el } from "./dom.js";

const TROUBLE = ["failed", "stalled", "unhealthy", "offline"];
const UNDER_WAY = ["armed", "booting", "installing", "rebooting", "checking"];
export const STATES = [...TROUBLE, ...UNDER_WAY, "ready", "declared", "unmanaged"];

export const isUnderWay = (node) => UNDER_WAY.includes(node.state);
export const needsAttention = (node) => node.cause != null || TROUBLE.includes(node.state);
export const isStale = (node) => node.config != null && node.config.state !== "current";

/** How its cell is drawn: its state, unless something is wrong that the state does not show. */
export function look(node) {
  if (node.cause == null || TROUBLE.includes(node.state)) return node.state;
  return node.state === "ready" ? "flawed" : "blocked";
}

export const swatch = (name) => el("span.cell", { "data-look": name, "aria-hidden": true });

/** A bar of `[look, count]` parts. */
export const segments = (parts) =>
  parts.filter(([, count]) => count).map(([name, count]) => el("span", { "data-look": name, style: { "flex-grow": count } }));
