// One step's wheel and its table.
import { byId, html, percent, pieceName, redraw } from "./dom.js";
import { TAIL_COLOUR, colourOf, drawWheel } from "./wheel.js";

export const swatch = (colour) => html("span", { class: "swatch", style: { background: colour } });

export const shareCell = (share, cut) =>
  html("td", { class: "share", style: { "--share": share } }, cut ? "cut" : percent(share));

export const headRow = (titles) =>
  html("thead", {}, html("tr", {}, titles.filter(Boolean).map((title) => html("th", { scope: "col" }, title))));

export function showShares(wheel, { chosen, spun, choose }) {
  const { segments, tail, cut } = wheel;
  const tailName = `${tail.count.toLocaleString("en")} more`;
  drawWheel(byId("wheel"), [
    ...segments.map((segment, rank) => ({ name: pieceName(segment.piece), share: segment.share, colour: colourOf(rank) })),
    { name: tailName, share: tail.share, colour: TAIL_COLOUR },
  ]);

  const row = (classes, head, score, part, isCut) =>
    html("tr", { class: classes },
      html("th", { scope: "row" }, head),
      html("td", {}, score),
      html("td", {}, percent(part.plain_share)),
      shareCell(part.share, isCut),
      spun && html("td", { class: "spins" }, part.spins ?? 0));

  const rows = segments.map((segment, rank) => {
    const name = html("span", { class: "name" }, pieceName(segment.piece));
    const button = html("button", { "data-key": rank, onclick: () => choose(segment) }, swatch(colourOf(rank)), name);
    const classes = `${segment.share ? "" : "cut"} ${segment.id === chosen ? "chosen" : ""}`;
    return row(classes, button, segment.score.toFixed(2), segment, !segment.share);
  });
  if (tail.count) rows.push(row("group", [swatch(TAIL_COLOUR), tailName], "", tail, false));
  if (cut.count) rows.push(row("group cut", [swatch("none"), `${cut.count.toLocaleString("en")} more cut`], "", cut, true));
  redraw(byId("shares"), headRow(["piece", "score", "plain share", "after settings", spun && "spins"]), html("tbody", {}, rows));
}
