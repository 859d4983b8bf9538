// One node: its diagnosis, facts, last install, timeline and installer's log.

import { get } from "./api.js";
import { $, ago, capital, clock, day, el, fill, percent, prose } from "./dom.js";
import { look, swatch } from "./states.js";
import { nodeWaterfall } from "./waterfall.js";

const CONFIGS = { reboot: "needs a reboot", reinstall: "needs a reinstall" };
const LOGS = { timeline: "Timeline", "installer-log": "Installer log" };

/** `{name, log, parts}` of the node that is open. */
let shown = null;

/** Draws at once what is known already. `node` is undefined if the inventory has no such name. */
export function showNode(name, node, now, close) {
  $("node").hidden = !name;
  $("overview").hidden = Boolean(name);
  if (!name) return void (shown = null);
  if (shown?.name !== name) open(name);
  const since = node?.since ? `; last step ${ago((now - Date.parse(node.since)) / 1000)} ago` : "";
  const state = node ? capital(node.state) + since : "Not in the inventory";
  fill(
    shown.parts.header,
    swatch(node ? look(node) : "declared"),
    el("div", el("h2", name), el("p.soft", state)),
    el("button.quiet", { "data-key": "close", "aria-label": "Close", onclick: close }, "✕"),
  );
}

function open(name) {
  const parts = {
    header: el("header"),
    diagnosis: el("section.diagnosis"),
    facts: el("section"),
    steps: el("section"),
    tabs: el("div.tabs"),
    lines: el("div.scroll", { tabindex: 0, role: "group", "aria-label": "Log" }),
  };
  shown = { name, log: shown?.log ?? "timeline", parts };
  $("node").replaceChildren(parts.header, parts.diagnosis, parts.facts, parts.steps, el("section", parts.tabs, parts.lines));
  $("node").scrollTop = 0;
  showTabs(shown);
}

function showTabs(panel) {
  const choose = (log) => {
    panel.log = log;
    panel.parts.lines.replaceChildren();
    showTabs(panel);
    loadLog(panel);
  };
  const tab = ([log, title]) => el("button", { "data-key": log, "aria-pressed": log === panel.log, onclick: () => choose(log) }, title);
  fill(panel.parts.tabs, Object.entries(LOGS).map(tab));
}

const about = (panel, part) => get(`nodes/${encodeURIComponent(panel.name)}${part}`);

/** Fetches the rest of the open node. */
export async function loadNode(now) {
  const panel = shown;
  if (!panel) return;
  const { parts } = panel;
  const log = loadLog(panel);
  try {
    const [node, why] = await Promise.all([about(panel, ""), about(panel, "/why")]);
    fill(parts.diagnosis, diagnosis(why));
    fill(parts.facts, facts(node));
    fill(parts.steps, node.steps.length > 0 && nodeWaterfall(node.steps, now));
  } catch (error) {
    if (error.status) fill(parts.diagnosis, el("p.soft", prose(capital(error.message))));
  }
  await log;
}

async function loadLog(panel) {
  const { log, parts: { lines } } = panel;
  const answer = await about(panel, `/${log}`).catch(() => null);
  if (!answer || log !== panel.log) return;
  const following = lines.scrollTop + lines.clientHeight >= lines.scrollHeight - 8;
  const nothing = log === "timeline" ? "The head has seen nothing of it yet." : "Its installer has sent no log.";
  fill(lines, answer.entries.length ? el(log === "timeline" ? "ol.lines" : "ol.lines.mono", dated(answer.entries)) : el("p.soft", nothing));
  if (following) lines.scrollTop = lines.scrollHeight;
}

function dated(entries) {
  let last = null;
  return entries.flatMap(({ time, text }) => {
    const heading = day(time) !== last && el("li.day", (last = day(time)));
    return [heading, el("li", clock(time), el("span", text))];
  });
}

const list = (rows) => el("dl.facts", rows.filter(([, value]) => value).flatMap(([term, value]) => [el("dt", term), el("dd", value)]));

function diagnosis(why) {
  const quote = ({ source, text }) => el("li", el("span.soft.source", source), el("span.mono", text));
  // The timeline is shown whole below.
  const quotes = why.evidence.filter(({ source }) => source !== "timeline");
  return [
    el("p.verdict", prose(capital(why.summary))),
    why.expected && list([["Last step", why.step], ["Expected", prose(why.expected)]]),
    quotes.length > 0 && el("ul.lines.quotes", quotes.map(quote)),
    why.advice && el("p", prose(capital(why.advice))),
    why.commands.length > 0 && el("div", why.commands.map(command)),
  ];
}

function command(text) {
  const copy = ({ target }) => navigator.clipboard.writeText(text).then(() => (target.textContent = "Copied"));
  return el("div.command", el("code", text), el("button.link", { "data-key": text, "aria-label": `Copy ${text}`, onclick: copy }, "Copy"));
}

const transfer = ({ size, received, from_peers }) =>
  `${percent(received, size)} of ${Math.ceil(size / 2 ** 20)} MiB, ${percent(from_peers, received)} of that from peers`;

function facts(node) {
  const joined = (...parts) => parts.filter(Boolean).join(", ");
  const mono = (text) => text && el("span.mono", text);
  return list([
    ["Place", joined(node.rack != null && `rack ${node.rack}`, node.chassis, node.slot != null && `slot ${node.slot}`)],
    ["Address", mono(node.address)],
    ["MAC", mono(node.macs.join(" "))],
    ["Profile", joined(node.profile, node.system && `system ${node.system}`)],
    ["Image", mono(node.image)],
    ["Transfer", node.transfer && transfer(node.transfer)],
    ["Installed", node.installed && [`${day(node.installed)} `, clock(node.installed)]],
    ["Config", node.config && prose(joined(CONFIGS[node.config.state] ?? node.config.state, node.config.reason))],
    ["Attempt", node.attempts > 1 && String(node.attempts)],
    ["Reported", node.cpus && joined(`${node.cpus} CPU${node.cpus === 1 ? "" : "s"}`, `${(node.memory / 2 ** 30).toFixed(1)} GiB`, node.kernel)],
    ["Batch", node.batch && joined(node.batch.state, node.batch.reason)],
  ]);
}
