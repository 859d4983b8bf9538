// The racks. They are laid out once, and after that only cells that differ are touched.

import { $, el, fill, groupBy, number, prose } from "./dom.js";
import { look, needsAttention } from "./states.js";

/** Past this many nodes the cells are small. */
const DENSE = 700;
/** Nodes outside a chassis: in a row, and on a card if they have no rack either. */
const [ROW, CARD] = [14, 168];
/** A chassis with higher slot numbers is drawn without its gaps. */
const SLOTS = 32;

/** By name: `{element, node, row, rack}`. */
let cells = new Map();
/** Each a list of cells, in the order that the arrow keys follow. */
let rows = [];
let racks = [];
/** The one cell that Tab stops at, and the one whose node is open. */
let [cursor, current] = [null, null];

const byName = new Intl.Collator("en", { numeric: true }).compare;
const chunks = (list, size) => Array.from({ length: Math.ceil(list.length / size) }, (_, i) => list.slice(i * size, (i + 1) * size));
const place = (node) => `${node.rack}/${node.chassis}/${node.slot}`;

/** `[value, nodes]` for each value of `key`, with null last. */
function groups(nodes, key) {
  const found = groupBy(nodes, (node) => node[key]).map((members) => [members[0][key], members]);
  return found.sort(([one], [other]) => (one == null) - (other == null) || byName(one, other));
}

function layOut(nodes) {
  const focused = $("racks").contains(document.activeElement);
  [cells, rows, racks] = [new Map(), [], []];
  for (const [rack, members] of groups(nodes.values(), "rack")) {
    if (rack != null) addRack(`Rack ${rack}`, members);
    else chunks(members, CARD).forEach((part) => addRack(members.length > CARD ? `From ${part[0].name}` : "No rack", part));
  }
  $("racks").classList.toggle("dense", nodes.size > DENSE);
  $("racks").replaceChildren(...racks.map((rack) => rack.element));
  moveCursor(cells.get(cursor?.name) ?? rows[0]?.[0], focused);
}

function addRack(title, members) {
  const rack = { cells: [], tally: el("span.number") };
  const addRow = (slots) => {
    const row = [];
    rows.push(row);
    return slots.map((node) => {
      if (!node) return el("span.cell.vacant");
      const element = document.createElement("button");
      element.className = "cell";
      element.tabIndex = -1;
      element.dataset.node = node.name;
      const cell = { name: node.name, place: place(node), element, row: rows.length - 1, rack };
      cells.set(node.name, cell);
      rack.cells.push(cell);
      row.push(cell);
      return element;
    });
  };
  const chassis = groups(members, "chassis");
  const highest = members.reduce((most, node) => (node.slot <= SLOTS ? Math.max(most, node.slot) : most), 0);
  const boxes = chassis.map(([name, blades]) => {
    const columns = name == null ? ROW : Math.max(highest, Math.min(blades.length, SLOTS));
    const fits = name != null && blades.every((node) => node.slot >= 1 && node.slot <= columns);
    const slots = fits ? Array.from({ length: columns }, (_, i) => blades.find((node) => node.slot === i + 1)) : blades;
    const grid = el("div.slots", { style: { "--columns": Math.max(columns, 4) } }, chunks(slots, columns).flatMap(addRow));
    if (name == null) return el("div.chassis.servers", grid);
    return el("div.chassis", { role: "group", "aria-label": name }, el("span.mono", name), grid);
  });
  rack.element = el("div.rack.card", { role: "group", "aria-label": title }, el("header", el("h2.cut", title), rack.tally), boxes);
  racks.push(rack);
}

/** Returns how many nodes `matches` lets through. The others are dimmed. */
export function showRacks({ nodes }, matches, open) {
  const moved = (node) => cells.get(node.name)?.node !== node && cells.get(node.name)?.place !== place(node);
  if (nodes.size !== cells.size || [...nodes.values()].some(moved)) layOut(nodes);
  let total = 0;
  for (const rack of racks) {
    let [ready, attention, matching] = [0, 0, 0];
    for (const cell of rack.cells) {
      const node = nodes.get(cell.name);
      if (cell.node !== node) paint(cell, node);
      const dimmed = !matches(node);
      if (dimmed !== Boolean(cell.dimmed)) cell.dimmed = cell.element.classList.toggle("dimmed", dimmed);
      ready += node.state === "ready";
      attention += needsAttention(node);
      matching += !dimmed;
    }
    if (rack.element.hidden !== !matching) rack.element.hidden = !matching;
    const share = el("span", attention > 0 && " · ", `${ready}/${rack.cells.length} ready`);
    fill(rack.tally, attention > 0 && el("b", `${number(attention)} to check`), share);
    total += matching;
  }
  if (cursor?.dimmed && total) moveCursor([...cells.values()].find((cell) => !cell.dimmed), false);
  if (current !== cells.get(open)) {
    current?.element.removeAttribute("aria-current");
    current = cells.get(open);
    current?.element.setAttribute("aria-current", "true");
    moveCursor(current, false);
  }
  return total;
}

function paint(cell, node) {
  cell.node = node;
  cell.element.dataset.look = look(node);
  cell.element.setAttribute("aria-label", `${node.name}, ${node.state}${node.problem ? `: ${node.problem}` : ""}`);
  if (tipped === cell) showTip(cell);
}

function moveCursor(cell, focus = true) {
  if (!cell) return;
  if (cursor) cursor.element.tabIndex = -1;
  cursor = cell;
  cell.element.tabIndex = 0;
  if (focus) cell.element.focus();
}

export const focusRacks = () => moveCursor(cursor);

/** Moves to the next shown node that needs attention, and returns its name. */
export function nextProblem() {
  const all = [...cells.values()];
  const from = all.indexOf(cursor) + (current === cursor ? 1 : 0);
  const next = [...all.slice(from), ...all.slice(0, from)].find((cell) => !cell.dimmed && needsAttention(cell.node));
  moveCursor(next);
  return next?.name;
}

function neighbour(key) {
  const shown = (row) => row.filter((cell) => !cell.dimmed);
  const rowBeyond = (step) => {
    let index = cursor.row + step;
    while (rows[index] && !shown(rows[index]).length) index += step;
    return shown(rows[index] ?? []);
  };
  const row = rows[cursor.row];
  const column = row.indexOf(cursor);
  const distance = (cell) => Math.abs(rows[cell.row].indexOf(cell) - column);
  const nearest = (others) => others.sort((one, other) => distance(one) - distance(other))[0];
  const moves = {
    ArrowLeft: () => shown(row.slice(0, column)).at(-1) ?? rowBeyond(-1).at(-1),
    ArrowRight: () => shown(row.slice(column + 1))[0] ?? rowBeyond(1)[0],
    ArrowUp: () => nearest(rowBeyond(-1)),
    ArrowDown: () => nearest(rowBeyond(1)),
    Home: () => shown(rows.flat())[0],
    End: () => shown(rows.flat()).at(-1),
  };
  return moves[key] && (moves[key]() ?? cursor);
}

let tipped = null;

function showTip(cell) {
  const tip = $("tip");
  tipped = cell;
  // A new layout has the focus before it is painted.
  tip.hidden = !cell?.node;
  if (tip.hidden) return;
  const { name, state, reason, problem, step } = cell.node;
  const detail = reason ?? problem ?? (state === "ready" ? null : step);
  fill(tip, el("b", name), ` ${state}`, detail && el("p.soft", prose(detail.length > 200 ? `${detail.slice(0, 200)}…` : detail)));
  const box = cell.element.getBoundingClientRect();
  const left = Math.min(box.left + box.width / 2 - tip.offsetWidth / 2, innerWidth - tip.offsetWidth - 24);
  const above = box.top - tip.offsetHeight - 8;
  Object.assign(tip.style, { left: `${Math.max(left, 8)}px`, top: `${above > 0 ? above : box.bottom + 8}px` });
}

export function listenToRacks(go) {
  const area = $("racks");
  const cellOf = (event) => cells.get(event.target.dataset.node);
  area.onclick = (event) => {
    if (!cellOf(event)) return;
    go({ node: cellOf(event).name });
    // A click made by Enter has no `detail`.
    if (!event.detail) $("node").focus({ preventScroll: true });
    showTip(null);
  };
  area.onkeydown = (event) => {
    const next = !event.altKey && !event.metaKey && neighbour(event.key);
    if (!next) return;
    event.preventDefault();
    moveCursor(next);
  };
  area.onmouseover = (event) => showTip(cellOf(event));
  area.onmouseleave = () => showTip(null);
  area.addEventListener("focusin", (event) => {
    moveCursor(cellOf(event), false);
    showTip(cellOf(event));
  });
  area.addEventListener("focusout", () => showTip(null));
  addEventListener("scroll", () => showTip(tipped?.element === document.activeElement ? tipped : null), { passive: true });
}
