// Rollouts, the newest first.

import { get } from "./api.js";
import { $, capital, clock, counted, day, el, fill, number, prose } from "./dom.js";
import { segments, swatch } from "./states.js";

/** A stage borrows the look of the state that it is most like. */
const LOOKS = {
  done: "ready",
  resuming: "checking",
  checking: "rebooting",
  changing: "installing",
  draining: "armed",
  failed: "failed",
  waiting: "declared",
  skipped: "unmanaged",
};

function sheet(rollout, go) {
  const { id, method, state, reason, max, targets, undoes, started, ended, groups } = rollout;
  const count = (some) => some.reduce((sum, group) => sum + group.count, 0);
  const at = (stage) => count(groups.filter((group) => group.stage === stage));
  const moment = (word, time) => [` ${word} ${day(time)} `, clock(time), "."];
  const row = (group) => [
    swatch(LOOKS[group.stage]),
    el("span", capital(group.stage)),
    el("span.number", number(group.count)),
    el(
      "span.cut",
      el("button.link.mono", { "data-key": `${id} ${group.nodes}`, onclick: () => show(group) }, group.nodes),
      group.reason && el("span.soft", " ", prose(group.reason)),
    ),
  ];
  const show = (group) => go(group.count === 1 ? { node: group.nodes } : { view: null, q: group.nodes, states: null, problem: null });
  return el(
    "div.card.sheet",
    el("h2", `Rollout ${id} is ${state}: ${number(at("done"))} of ${counted(count(groups), "node")} done`),
    el(
      "p.soft",
      capital(method),
      targets.length > 0 && [" to ", el("code", targets.join(", "))],
      undoes != null && `, which rolls back rollout ${undoes}`,
      `, ${number(max)} at a time.`,
      moment("Began", started),
      ended && moment("Ended", ended),
    ),
    reason && el("p.notice", prose(capital(reason))),
    el("div.progress", { "aria-hidden": true }, segments(Object.entries(LOOKS).map(([stage, look]) => [look, at(stage)]))),
    el("div.stages", groups.flatMap(row)),
  );
}

export async function showRollouts(go) {
  const { rollouts } = await get("rollouts");
  const none = () =>
    el("div.card.sheet", el("h2", "There has been no rollout"), el("p.soft", prose("`provision rollout` updates a few nodes at a time, as their jobs end.")));
  fill($("view-rollouts"), rollouts.length ? rollouts.toReversed().map((rollout) => sheet(rollout, go)) : none());
}
