// Numbers and the model's text, as the page writes them.

export function percent(share) {
  if (share > 0 && share < 0.00005) return "<0.01%";
  const decimals = share > 0 && share < 0.01 ? 2 : 1;
  return `${(100 * share).toFixed(decimals)}%`;
}

// For reading from the back of a room.
export const wholePercent = (share) => (share > 0 && share < 0.01 ? percent(share) : withMinus(`${Math.round(100 * share)}%`));

export const withMinus = (text) => text.replace("-", "−");

export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const inWords = (values) => new Intl.ListFormat("en-GB").format(values);

export const printable = (text) =>
  text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, "\ufffd");

export const oneLine = (text) => printable(text).replaceAll("\n", "↵").replaceAll("\t", "⇥");

// A piece's name shows the spaces at its edges: " the" and "the" are different pieces.
export const pieceName = (piece) => oneLine(piece).replace(/^ +| +$/g, (run) => "␣".repeat(run.length));

// It ends at a space if one is near, so that no word is cut in two.
export function startOf(text, most) {
  const letters = [...text];
  if (letters.length <= most) return text;
  const start = letters.slice(0, most).join("");
  return `${start.replace(/(?<=\S) \S{0,15}$|.$/su, "")}…`;
}

export function endOf(text, most) {
  const letters = [...text];
  return letters.length > most ? `…${letters.slice(1 - most).join("")}` : text;
}
