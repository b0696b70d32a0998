// The table and the wheel of typed scores, for "Softmax by hand" and for the lesson.
//
// A column is { title, cell, sum }. `cell(segment)` gives a text, or a whole cell.
import { html, redraw } from "./dom.js";
import { printable } from "./format.js";
import { headRow, swatch } from "./shares.js";
import { TAIL_COLOUR, colourOf, drawWheel } from "./wheel.js";

const colour = (segment, rank) => (segment.pieces > 1 ? TAIL_COLOUR : colourOf(rank));
const asCell = (content) => (content instanceof Node ? content : html("td", {}, content));

function row(segment, rank, columns) {
  const { piece, pieces, kept, cut_by } = segment;
  const name = html("span", { class: pieces > 1 ? "" : "name" }, printable(piece));
  const left = kept > 0 && kept < pieces && html("small", { class: "move" }, `${kept.toLocaleString("en")} not cut`);
  return html("tr", { class: cut_by ? "cut" : "" },
    html("th", { scope: "row" }, swatch(colour(segment, rank)), name, left),
    columns.map((column) => asCell(column.cell(segment))));
}

export function drawTypedTable(table, segments, columns) {
  const sums = columns.map((column) => asCell(column.sum ?? ""));
  redraw(table,
    headRow(["piece", ...columns.map((column) => column.title)]),
    html("tbody", {}, segments.map((segment, rank) => row(segment, rank, columns))),
    html("tfoot", {}, html("tr", {}, html("th", { scope: "row" }, "sum"), sums)));
}

export function drawTypedWheel(picture, segments, format) {
  const nameOf = ({ piece, pieces }) => (pieces > 1 ? "tail" : printable(piece));
  const parts = segments.map((segment, rank) => ({ name: nameOf(segment), share: segment.share, colour: colour(segment, rank) }));
  drawWheel(picture, parts, format);
}
