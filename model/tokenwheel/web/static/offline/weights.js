// Reads the weights as web/page/weights.py writes them.

function matrixOf({ scales, digits }, alphabet, length) {
  const worth = [];
  [...alphabet].forEach((digit, value) => (worth[digit.charCodeAt(0)] = value));
  const middle = Math.floor((alphabet.length ** length - 1) / 2);
  const matrix = new Float32Array(digits.length / length);
  const columns = matrix.length / scales.length;
  for (let index = 0; index < matrix.length; index++) {
    let level = 0;
    for (let place = 0; place < length; place++) {
      level = level * alphabet.length + worth[digits.charCodeAt(index * length + place)];
    }
    matrix[index] = (level - middle) * scales[Math.floor(index / columns)];
  }
  return matrix;
}

// Returns { embedding, blocks: [{ qkv, … }], last_norm }.
export function unpackWeights({ alphabet, length, matrices }) {
  const weights = { blocks: [] };
  for (const [name, packed] of Object.entries(matrices)) {
    const matrix = matrixOf(packed, alphabet, length);
    const [, layer, part] = name.split(".");
    if (part) weights.blocks[layer] = { ...weights.blocks[layer], [part]: matrix };
    else weights[name] = matrix;
  }
  return weights;
}
