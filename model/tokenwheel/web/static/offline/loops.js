// measures/loops.py for an exported page, on a whole text. Positions count code points, as Python's do.

const WINDOW = 4000;
const LIMIT = 200;
const LAP = 120;
const TOKEN = / ?(?:[A-Za-z\u00c0-\u0dff]{1,20}|[0-9]{1,20}|.)/gsu;

export function findLoop(text) {
  const seen = new Map();
  const tokens = [];
  let read = 0;
  let sum = 0;
  let start = 0;
  for (const token of (text.match(TOKEN) ?? []).slice(0, -1)) {
    const { length } = [...token];
    read += length;
    tokens.push(/[0-9]$/.test(token) ? "0" : token);
    const gram = JSON.stringify(tokens.slice(-4));
    const distance = read - (seen.get(gram) ?? -WINDOW);
    seen.set(gram, read);
    if (distance < WINDOW) sum += length * Math.min(1, LAP / distance);
    else {
      sum *= 0.7;
      start = read;
    }
    if (sum >= LIMIT) return { start, phrase: [...text].slice(read - distance, read).join("") };
  }
  return null;
}
