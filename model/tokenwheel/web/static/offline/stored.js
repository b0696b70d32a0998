// Reads the model and the other data that web/page/export.py has stored in the page.

export const stored = JSON.parse(document.getElementById("stored-model").textContent);
export const { description, lesson, rules, shape } = stored;

// Returns the number that the 16 bits of a float16 stand for. Browsers from before 2025 have no Float16Array.
function float16(bits) {
  const sign = bits >> 15 ? -1 : 1;
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  return sign * (exponent ? 1 + fraction : 2 * fraction) * 2 ** (exponent - 15);
}

const FLOAT16 = Float32Array.from({ length: 2 ** 16 }, (_, bits) => float16(bits));

// Decodes a matrix, which is stored as little-endian floats in base64, into a flat Float32Array.
function matrixOf({ dtype, base64 }) {
  const characters = atob(base64);
  const { buffer } = new Uint8Array(characters.length).map((_, at) => characters.charCodeAt(at));
  if (dtype === "float32") return new Float32Array(buffer);
  const halves = new Uint16Array(buffer);
  return new Float32Array(halves.length).map((_, at) => FLOAT16[halves[at]]);
}

export const weights = Object.fromEntries(Object.entries(stored.weights).map(([name, matrix]) => [name, matrixOf(matrix)]));
