// Draws the table and the wheel for typed logits, in "Softmax by hand" and in the lesson.
//
// A column is { title, cell, sum }. `cell(segment)` returns a text or a <td> element.
import { html, redraw } from "./dom.js";
import { printable } from "./format.js";
import { swatch, tableParts, tableRow } from "./shares.js";
import { TAIL_COLOUR, colourOf, drawWheel } from "./wheel.js";

const colour = (segment, rank) => (segment.pieces > 1 ? TAIL_COLOUR : colourOf(rank));

function row(segment, rank, columns) {
  const { piece, pieces, kept, cut_by } = segment;
  const name = html("span", { class: pieces > 1 ? "" : "name" }, printable(piece));
  const left = kept > 0 && kept < pieces && html("small", { class: "move" }, `${kept.toLocaleString("en")} not cut`);
  const cells = columns.map((column) => column.cell(segment));
  return tableRow([swatch(colour(segment, rank)), name, left], cells, cut_by ? "cut" : "");
}

export function drawTypedTable(table, segments, columns) {
  const titles = ["piece", ...columns.map((column) => column.title)];
  const rows = segments.map((segment, rank) => row(segment, rank, columns));
  const sums = tableRow("sum", columns.map((column) => column.sum));
  redraw(table, tableParts(titles, rows), html("tfoot", {}, sums));
}

export function drawTypedWheel(picture, segments, format) {
  const nameOf = ({ piece, pieces }) => (pieces > 1 ? "tail" : printable(piece));
  const parts = segments.map((segment, rank) => ({ name: nameOf(segment), share: segment.share, colour: colour(segment, rank) }));
  drawWheel(picture, parts, format);
}
