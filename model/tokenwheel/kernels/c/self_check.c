#include "layers.h"

// probabilities = softmax(x · weight), for Python to compare with NumPy's when it loads the
// library. All three are PADDING × PADDING.
EXPORT void self_check(float *probabilities, float *x, float *weight) {
    Matrix result = matrix(probabilities, PADDING);
    matmul(result, SET, matrix(x, PADDING), matrix(weight, PADDING), PADDING, PADDING, PADDING);
    for (int i = 0; i < PADDING; i++) softmax(row(result, i), PADDING);
}
