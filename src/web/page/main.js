// Holds the cluster as the event stream tells it, and draws what the address bar asks for.

import { follow, get } from "./api.js";
import { $, clock, counted, el, fill, number, prose } from "./dom.js";
import { hasToken, holdToken } from "./key.js";
import { loadNode, showNode } from "./node.js";
import { problemOf, showChanges, showProblems } from "./problems.js";
import { focusRacks, listenToRacks, nextProblem, showRacks } from "./racks.js";
import { showRollouts } from "./rollouts.js";
import { isStale } from "./states.js";
import { recall, remember } from "./storage.js";
import { showSummary } from "./summary.js";
import { showTimes } from "./waterfall.js";

const VIEWS = { racks: null, times: showTimes, rollouts: showRollouts };
/** For what the event stream does not carry. */
const REFRESH = 3000;

const cluster = { name: "", nodes: new Map(), warnings: [], time: null };
/** How far the head's clock is ahead of the browser's. */
let skew = 0;
/** The daemon's answer for a filter that is a range or a group: `{text, names, error}`. */
let selection = null;
let following = false;

const route = () => new URLSearchParams(location.hash.slice(1));
const viewOf = (wanted) => (Object.hasOwn(VIEWS, wanted.get("view")) ? wanted.get("view") : "racks");
const chosenStates = () => route().get("states")?.split(",") ?? [];
const isRange = (text) => /[[@*?,!&^]/.test(text);

/** Changes the address, so that what is shown can be bookmarked and sent to a colleague. */
function go(changes) {
  const wanted = route();
  for (const [key, value] of Object.entries(changes)) value ? wanted.set(key, value) : wanted.delete(key);
  const method = viewOf(wanted) === viewOf(route()) ? "replaceState" : "pushState";
  history[method](null, "", `${location.pathname}#${wanted}`.replace(/#$/, ""));
  draw();
  refresh();
}

function filter(wanted) {
  const [text, states, problem] = [(wanted.get("q") ?? "").trim().toLowerCase(), chosenStates(), wanted.get("problem")];
  const has = (node) =>
    [node.name, node.address, node.profile, node.state, node.cause, node.reason, node.problem, node.batch?.state, isStale(node) ? "stale" : null]
      .some((field) => field?.toLowerCase().includes(text));
  const named = isRange(text) ? (node) => selection?.names?.has(node.name) ?? true : has;
  return (node) => (!states.length || states.includes(node.state)) && (!problem || problemOf(node) === problem) && (!text || named(node));
}

function toggleState(state) {
  const chosen = chosenStates();
  go({ view: null, problem: null, states: (chosen.includes(state) ? chosen.filter((one) => one !== state) : [...chosen, state]).join() });
}

function closeNode() {
  go({ node: null, problem: null });
  if (viewOf(route()) === "racks") focusRacks();
}

function draw() {
  if (!cluster.time) return;
  const wanted = route();
  const [view, open, text] = [viewOf(wanted), wanted.get("node"), wanted.get("q") ?? ""];
  for (const button of $("views").children) {
    button.setAttribute("aria-current", button.dataset.view === view);
    $(`view-${button.dataset.view}`).hidden = button.dataset.view !== view;
  }
  if ($("search").value !== text) $("search").value = text;
  showSummary(cluster, chosenStates(), toggleState);
  showProblems(cluster, go);
  showNode(open, cluster.nodes.get(open), Date.now() + skew, closeNode);
  const matching = showRacks(cluster, filter(wanted), open);
  const error = selection?.text === text.trim() && selection.error;
  $("matches").hidden = !["q", "states", "problem"].some((key) => wanted.has(key));
  fill($("match-count"), error ? prose(error) : `${number(matching)} of ${counted(cluster.nodes.size, "node")} shown.`);
}

async function select(text) {
  if (!isRange(text)) return void (selection = null);
  try {
    const { nodes } = await get(`nodes?select=${encodeURIComponent(text)}`);
    selection = { text, names: new Set(nodes.map((node) => node.name)) };
  } catch (error) {
    selection = { text, error: error.message };
  }
  draw();
}

/** One round of requests at a time; a wish for another is remembered. */
let [busy, again] = [false, false];

async function refresh() {
  if (!cluster.time || !following) return;
  if (busy) return void (again = true);
  [busy, again] = [true, false];
  const wanted = route();
  const text = (wanted.get("q") ?? "").trim();
  const stale = text !== selection?.text || selection.error || text.includes("@");
  await Promise.allSettled([loadNode(Date.now() + skew), VIEWS[viewOf(wanted)]?.(go), stale && select(text)]);
  busy = false;
  if (again) refresh();
}

function heard({ time, warnings, nodes }) {
  for (const node of nodes) cluster.nodes.set(node.name, node);
  Object.assign(cluster, { time, warnings });
  skew = Date.parse(time) - Date.now();
  showLink("Live");
  draw();
}

function showLink(text, explanation) {
  fill($("link"), text);
  document.body.classList.toggle("lost", Boolean(explanation));
  $("lost").hidden = !explanation;
  if (explanation) fill($("lost"), explanation);
}

function showLock(locked) {
  $("locked").hidden = !locked;
  $("app").hidden = $("views").hidden = locked;
}

const handlers = {
  snapshot(overview) {
    Object.assign(cluster, { name: overview.cluster, nodes: new Map() });
    selection = null;
    showLock(false);
    showChanges([], go);
    heard(overview);
    refresh();
  },
  update(update) {
    showChanges(update.changes, go);
    heard(update);
    if (update.nodes.some((node) => node.name === route().get("node"))) refresh();
  },
  lost(why) {
    const age = cluster.time ? [" This is how things stood at ", clock(cluster.time), "."] : [];
    showLink("Reconnecting", [el("b", "Not live "), why ? `${why}.` : "The daemon does not answer.", ...age]);
    if (!cluster.time) showLock(false);
  },
};

async function connect() {
  if (following) return;
  following = true;
  await follow(handlers);
  following = false;
  showLink("");
  showLock(true);
  document.title = "provision";
  $("refused").hidden = !hasToken();
  $("token").focus();
}

/** Takes the token out of the address, so that a copied link or a screenshot does not give it away. */
function arrive() {
  const token = route().get("token");
  if (token) holdToken(token);
  go({ token: null });
  connect();
}

function onKey(event) {
  if ($("app").hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === $("search")) {
    if (event.key !== "Enter") return;
    focusRacks();
  } else if (event.key === "Escape") {
    route().has("node") ? closeNode() : $("clear").click();
  } else if (event.key === "/") {
    go({ view: null });
    $("search").select();
  } else if (event.key === "n" && viewOf(route()) === "racks") {
    go({ node: nextProblem() });
  } else return;
  event.preventDefault();
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (systemIsDark.matches ? "dark" : "light");
const applyTheme = () => (document.documentElement.dataset.theme = recall("theme") || systemTheme());

$("theme").onclick = () => {
  const other = applyTheme() === "dark" ? "light" : "dark";
  remember("theme", other === systemTheme() ? "" : other);
  applyTheme();
};
systemIsDark.onchange = applyTheme;
$("locked").onsubmit = (event) => {
  event.preventDefault();
  holdToken($("token").value.trim().replace(/.*token=/, ""));
  $("token").value = "";
  connect();
};
$("views").onclick = ({ target }) => target.dataset.view && go({ view: target.dataset.view });
$("search").oninput = () => go({ view: null, q: $("search").value, problem: null });
$("clear").onclick = () => go({ q: null, states: null, problem: null });
addEventListener("keydown", onKey);
addEventListener("hashchange", arrive);
setInterval(() => document.hidden || refresh(), REFRESH);
listenToRacks(go);
applyTheme();
arrive();
