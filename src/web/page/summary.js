// The figures, the bar, the warnings, and the chips that are both legend and filter.

import { $, el, fill, number, percent, prose } from "./dom.js";
import { STATES, isStale, isUnderWay, needsAttention, segments, swatch } from "./states.js";

export function showSummary({ name, nodes, warnings }, chosen, toggle) {
  const counts = new Map(STATES.map((state) => [state, 0]));
  let [attention, underWay, stale] = [0, 0, 0];
  const images = { size: 0, received: 0, from_peers: 0 };
  for (const node of nodes.values()) {
    for (const key in images) images[key] += node.transfer?.[key] ?? 0;
    counts.set(node.state, (counts.get(node.state) ?? 0) + 1);
    attention += needsAttention(node);
    underWay += isUnderWay(node);
    stale += isStale(node);
  }
  const [ready, ours] = [counts.get("ready"), nodes.size - counts.get("unmanaged")];
  document.title = `${attention ? `(${attention}) ` : ""}${name}: ${ready} of ${ours} ready`;
  fill($("cluster"), name);

  const figure = (label, value) => el("div", el("dt", label), value);
  fill(
    $("figures"),
    figure("Ready", el("dd.number", number(ready), el("small", ` of ${number(ours)}`))),
    figure("Under way", el("dd.number", number(underWay))),
    images.size > 0 &&
      figure("Images", el("dd.number", percent(images.received, images.size), el("small", ` ${percent(images.from_peers, images.received)} from peers`))),
    figure("Need attention", el(attention ? "dd.number.alarm" : "dd.number", number(attention))),
    stale > 0 && figure("Stale configuration", el("dd.number", el("a.link", { href: "#q=stale", "data-key": "stale" }, number(stale)))),
  );
  const order = [...STATES.slice(0, STATES.indexOf("declared")).reverse(), "declared"];
  fill($("bar"), segments(order.map((state) => [state, counts.get(state)])));
  fill($("warnings"), warnings.map((text) => el("p.notice", el("b", "Warning "), prose(text))));

  const chip = ([state, count]) =>
    el(
      "button.chip",
      { "data-key": state, "aria-pressed": chosen.includes(state), onclick: () => toggle(state) },
      swatch(state),
      `${state} `,
      el("span.number", number(count)),
    );
  fill($("chips"), [...counts].filter(([state, count]) => count || chosen.includes(state)).map(chip));
}
