// Where install time goes: for one node, and over all the nodes of each system.

import { get } from "./api.js";
import { $, capital, counted, duration, el, fill } from "./dom.js";

const stretch = (name, from, length, whole) =>
  el(name, { style: { left: `${(100 * from) / whole}%`, width: `${(100 * length) / whole}%` } });
const track = (...parts) => el("td.track", el("div.lane", { "aria-hidden": true }, parts));
const stepName = (step) => el("th", { scope: "row" }, capital(step.name.replaceAll("`", "")));

export function nodeWaterfall(steps, now) {
  const start = (step) => (Date.parse(step.began) - Date.parse(steps[0].began)) / 1000;
  const length = (step) => step.seconds ?? Math.max(now - Date.parse(step.began), 0) / 1000;
  const whole = start(steps.at(-1)) + length(steps.at(-1)) || 1;
  const longest = Math.max(...steps.map(length));
  const row = (step) =>
    el(
      length(step) === longest ? "tr.longest" : "tr",
      stepName(step),
      track(stretch(step.seconds == null ? "span.span.open" : "span.span", start(step), length(step), whole)),
      el("td.number", duration(length(step)), step.seconds == null && "…"),
    );
  return [el("h3", "Last install", el("span.number", duration(whole))), el("table.waterfall", el("tbody", steps.map(row)))];
}

function systemSheet({ system, total, steps }, go) {
  let [elapsed, whole] = [0, 0.001];
  const placed = steps.map((step) => {
    const [from, usual] = [elapsed, step.nodes * 2 >= total.nodes];
    // A step that few nodes take does not delay the typical one.
    if (usual) elapsed += step.median;
    whole = Math.max(whole, from + step.p90);
    return { ...step, from, usual };
  });
  const longest = Math.max(...placed.filter((step) => step.usual).map((step) => step.median));
  const row = (step) =>
    el(
      step.median === longest ? "tr.longest" : "tr",
      stepName(step),
      track(
        step.p90 > step.median && stretch("span.whisker", step.from + step.median, step.p90 - step.median, whole),
        stretch("span.span", step.from, step.median, whole),
      ),
      el("td.number.median", duration(step.median)),
      el("td.number.soft", duration(step.p90)),
      el("td.number.soft", duration(step.max)),
      el("td", el("button.link.mono", { "data-key": `${system} ${step.name}`, onclick: () => go({ node: step.slowest }) }, step.slowest)),
    );
  const headings = ["Step", "", "Median", "9 in 10", "Slowest", "Node"].map((text) => el("th", { scope: "col" }, text));
  return el(
    "div.card.sheet",
    el("h2", `${system}: ${duration(total.median)} from start to ready`),
    el("p.soft", `The median of ${counted(total.nodes, "node")}. Nine in ten took at most ${duration(total.p90)}, and the slowest ${duration(total.max)}.`),
    el("table.waterfall", el("thead", el("tr", headings)), el("tbody", placed.map(row))),
  );
}

export async function showTimes(go) {
  const { systems } = await get("install-times");
  const none = () =>
    el("div.card.sheet", el("h2", "No install has finished yet"), el("p.soft", "Once a node is installed and ready, the time of each of its steps is shown here."));
  fill($("view-times"), systems.length ? systems.map((system) => systemSheet(system, go)) : none());
}
