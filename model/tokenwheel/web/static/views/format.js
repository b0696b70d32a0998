// Formats numbers and the model's text for display.

export function percent(share) {
  if (share > 0 && share < 0.00005) return "<0.01%";
  const decimals = share > 0 && share < 0.01 ? 2 : 1;
  return `${(100 * share).toFixed(decimals)}%`;
}

// Formats a probability as a whole percentage, which is easier to read on a projector. One under 1% keeps its decimals.
export const wholePercent = (share) => (share > 0 && share < 0.01 ? percent(share) : withMinus(`${Math.round(100 * share)}%`));

export const withMinus = (text) => text.replace("-", "−");

export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const inWords = (values) => new Intl.ListFormat("en-GB").format(values);

export const printable = (text) =>
  text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, "\ufffd");

export const oneLine = (text) => printable(text).replaceAll("\n", "↵").replaceAll("\t", "⇥");

// Returns a token's label with the spaces at its edges made visible, since " the" and "the" are different tokens.
export const pieceName = (piece) => oneLine(piece).replace(/^ +| +$/g, (run) => "␣".repeat(run.length));

// Shortens a text to `most` characters, with an ellipsis. It cuts at a space if there is one near the end.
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
