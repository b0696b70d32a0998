// Reads the weights as web/page/export.py writes them: little-endian floats in base64.

// Browsers from before 2025 have no Float16Array.
function float16(bits) {
  const sign = bits >> 15 ? -1 : 1;
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  return sign * (exponent ? 1 + fraction : 2 * fraction) * 2 ** (exponent - 15);
}

const FLOAT16 = Float32Array.from({ length: 2 ** 16 }, (_, bits) => float16(bits));

function matrixOf({ dtype, base64 }) {
  const characters = atob(base64);
  const { buffer } = new Uint8Array(characters.length).map((_, at) => characters.charCodeAt(at));
  if (dtype === "float32") return new Float32Array(buffer);
  const halves = new Uint16Array(buffer);
  return new Float32Array(halves.length).map((_, at) => FLOAT16[halves[at]]);
}

// Returns { embedding, blocks: [{ qkv, … }], last_norm }.
export function readWeights(matrices) {
  const weights = { blocks: [] };
  for (const [name, stored] of Object.entries(matrices)) {
    const matrix = matrixOf(stored);
    const [, layer, part] = name.split(".");
    if (part) weights.blocks[layer] = { ...weights.blocks[layer], [part]: matrix };
    else weights[name] = matrix;
  }
  return weights;
}
