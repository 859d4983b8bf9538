// The side column: nodes grouped by what is wrong with them, and the latest changes of state.

import { $, capital, clock, counted, el, fill, fold, groupBy, number, prose } from "./dom.js";
import { STATES, look, needsAttention, swatch } from "./states.js";

const PROBLEMS = 12;
const CHANGES = 8;

export const problemOf = (node) => `${node.state} ${node.cause ?? node.reason}`;

export function showProblems({ nodes }, go) {
  const groups = groupBy([...nodes.values()].filter(needsAttention), problemOf);
  const rank = ([node]) => (node.state === "ready" ? STATES.length : STATES.indexOf(node.state));
  groups.sort((one, other) => rank(one) - rank(other) || other.length - one.length);
  const row = (group) => {
    const [first] = group;
    const problem = problemOf(first);
    const choose = () => go({ view: null, q: null, states: null, problem, node: first.name });
    return el(
      "li",
      el(
        "button.problem",
        { "data-key": problem, onclick: choose },
        swatch(look(first)),
        el("span.title", prose(capital(first.problem ?? first.reason ?? first.state))),
        el("span.number", number(group.length)),
        el("span.mono.soft.cut", `${first.state} · ${fold(group.map((node) => node.name))}`),
      ),
    );
  };
  const rest = groups.length - PROBLEMS;
  fill(
    $("problems"),
    groups.length ? el("ul", groups.slice(0, PROBLEMS).map(row)) : el("p.empty", "Nothing. No node is failed, stalled or unwell."),
    rest > 0 && el("p.empty", `And ${counted(rest, "more cause")}; filter by state to see them.`),
  );
}

let recent = [];

export function showChanges(changes, go) {
  const news = groupBy(changes, (change) => change.to).map((group) => ({
    ...group[0],
    names: fold(group.map((change) => change.node), 3),
  }));
  recent = [...news, ...recent].slice(0, CHANGES);
  const row = ({ time, to, node, names }) =>
    el(
      "li",
      clock(time),
      swatch(to),
      el("button.link.mono.cut", { "data-key": `${time} ${to}`, onclick: () => go({ node }) }, names),
      el("span.soft", to),
    );
  fill($("activity"), recent.length ? el("ol", recent.map(row)) : el("p.empty", "No node has changed state since this page opened."));
}
