// Draws the distribution of one token as a wheel and as a table.
import { html, redraw } from "./dom.js";
import { percent, pieceName, withMinus } from "./format.js";
import { settingName } from "../state/settings.js";
import { TAIL_COLOUR, colourOf, drawWheel } from "./wheel.js";

export const swatch = (colour) => html("span", { class: "swatch", style: { background: colour } });

export function shareCell(share, cutBy = null, format = percent) {
  const words = cutBy ? `cut by ${settingName(cutBy)}` : format(share);
  return html("td", { class: share < 0 ? "share impossible" : "share", style: { "--share": share } }, words);
}

export function tableRow(head, cells, classes = "") {
  const asCell = (cell) => (cell instanceof HTMLTableCellElement ? cell : html("td", {}, cell));
  return html("tr", { class: classes }, html("th", { scope: "row" }, head), cells.map(asCell));
}

export function tableParts(titles, rows) {
  const cells = titles.filter(Boolean).map((title) => html("th", { scope: "col" }, title));
  return [html("thead", {}, html("tr", {}, cells)), html("tbody", {}, rows)];
}

const more = (group) => `${group.count.toLocaleString("en")} more`;

export function drawShares(picture, { segments, tail }) {
  const parts = segments.map(({ piece, share, ends }, rank) => ({ name: ends ? "∎ (the end)" : pieceName(piece), share, colour: colourOf(rank) }));
  drawWheel(picture, [...parts, { name: more(tail), share: tail.share, colour: TAIL_COLOUR }]);
}

function movesOf({ moved_by }) {
  const inWords = ([name, move]) => `${withMinus(move.toFixed(2)).replace(/^(?=\d)/, "+")} by ${settingName(name)}`;
  return Object.entries(moved_by).map((entry) => html("small", { class: "move" }, inWords(entry)));
}

export function drawTable(table, { about, answer }, choose) {
  const spun = about.spins > 0;
  function row(classes, head, score, part, cutBy) {
    const spins = spun ? [html("td", { class: "spins" }, part.spins ?? 0)] : [];
    return tableRow(head, [score, percent(part.plain_share), shareCell(part.share, cutBy), ...spins], classes);
  }

  const rows = answer.segments.map((segment, rank) => {
    const name = html("span", { class: "name" }, pieceName(segment.piece));
    const button = html("button", { "data-key": rank, onclick: () => choose(segment) }, swatch(colourOf(rank)), name);
    const classes = `${segment.cut_by ? "cut" : ""} ${segment.id === about.chosen ? "chosen" : ""}`;
    return row(classes, [button, ...movesOf(segment)], segment.score.toFixed(2), segment, segment.cut_by);
  });
  if (answer.tail.count) rows.push(row("group", [swatch(TAIL_COLOUR), more(answer.tail)], "", answer.tail, null));
  for (const [rule, group] of Object.entries(answer.cut_by)) {
    rows.push(row("group cut", [swatch("none"), `${more(group)} cut`], "", group, rule));
  }
  const titles = ["piece", "score", "before settings", "after settings", spun && "spins"];
  redraw(table, tableParts(titles, rows));
}
