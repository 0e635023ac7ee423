"""A round of stochastic gradient descent, compiled so that it runs without the GIL.

Hidden layers move along their momentum with its singular values made about equal (Muon). On small
tables that generalises better than Adam, which moves only the few other parameters.

Parameters lie in one float32 vector. A row of `layout` gives a layer's first position in it, its
inputs and its units; the layer is a matrix with one more row, for its bias.
"""

import math

import numpy as np

from plugboost.jit import inner, kernel
from plugboost_smooth.compiled import _decay

MUON_RATE, MOMENTUM = np.float32(0.02), np.float32(0.9)
# Newton-Schulz steps, each the quintic with the least largest error after those before. Together
# they take any singular value from a hundredth to 1 to within 0.29 of 1.
QUINTICS = np.array(
    [[7.943, -22.29, 15.826], [3.632, -2.692, 0.525], [2.672, -1.97, 0.445]], np.float32
)
FIRST_MEMORY, SECOND_MEMORY = 0.8, 0.95  # Adam's.
KEPT = np.float32(1 - 1e-3)  # Of each weight, at each update: weight decay.
WARM_UP = 4  # Updates. Adam starts afresh each round, and its first steps are mere signs.
TINY = 1e-30  # Beside a momentum of zero. Its inverse is still within float32.


@inner
def _matrix(values: np.ndarray, first: int, n_rows: int, n_columns: int) -> np.ndarray:
    return values[first : first + n_rows * n_columns].reshape(n_rows, n_columns)


@inner
def _zeros(n_rows: int, n_columns: int) -> np.ndarray:
    return np.zeros((n_rows, n_columns), np.float32)


@inner
def backpropagate(
    values: np.ndarray, layout: np.ndarray, inputs: np.ndarray, slope: np.ndarray,
    curvature: np.ndarray, gradient: np.ndarray,
) -> None:  # fmt: skip
    """Fill `gradient`, where a row's loss has the derivative ``slope + curvature * output``.

    Args:
        inputs: The batch's. `slope` and `curvature` are flat, by row and then output.
    """
    size, room, last = len(inputs), 0, len(layout) - 1
    for i in range(len(layout)):
        room = max(room, size * layout[i, 2])
    # For each layer, what its units give; and their slope, which then becomes the gradient by
    # their sums.
    given, back = _zeros(len(layout), room), _zeros(len(layout), room)
    for i in range(len(layout)):
        first, n_in, n_out = layout[i, 0], layout[i, 1], layout[i, 2]
        below = _matrix(given[i - 1], 0, size, n_in) if i else inputs
        sums, bias = _matrix(given[i], 0, size, n_out), values[first + n_in * n_out :]
        np.dot(below, _matrix(values, first, n_in, n_out), sums)
        for row in range(size):
            for unit in range(n_out):
                sums[row, unit] += bias[unit]
        own, rise = given[i], back[i]
        for cell in range(size * n_out if i < last else 0):
            z = np.float64(own[cell])
            tail = _decay(2 * abs(z))
            opening = (tail if z < 0 else 1.0) / (1 + tail)
            own[cell], rise[cell] = z * opening, opening * (1 + 2 * z * (1 - opening))
    for cell in range(len(slope)):
        back[last, cell] = slope[cell] + curvature[cell] * given[last, cell]
    for i in range(last, -1, -1):
        first, n_in, n_out = layout[i, 0], layout[i, 1], layout[i, 2]
        below = _matrix(given[i - 1], 0, size, n_in) if i else inputs
        by_sums, by_bias = _matrix(back[i], 0, size, n_out), gradient[first + n_in * n_out :]
        np.dot(below.T, by_sums, _matrix(gradient, first, n_in, n_out))
        for unit in range(n_out):
            by_bias[unit] = 0
        for row in range(size):
            for unit in range(n_out):
                by_bias[unit] += by_sums[row, unit]
        if i:
            np.dot(by_sums, _matrix(values, first, n_in, n_out).T, below)
            own, rise = given[i - 1], back[i - 1]
            for cell in range(size * n_in):
                rise[cell] *= own[cell]


@inner
def _norm(values: np.ndarray) -> float:
    """Of a square matrix."""
    squares = np.zeros(len(values))
    for i in range(len(values)):
        for j in range(len(values)):
            squares[j] += np.float64(values[i, j]) ** 2
    total = 0.0
    for j in range(len(values)):
        total += squares[j]
    return math.sqrt(total)


@inner
def _scale(values: np.ndarray, factor: float) -> None:
    """A square matrix, in place."""
    for i in range(len(values)):
        for j in range(len(values)):
            values[i, j] *= np.float32(factor)


@inner
def orthogonalise(matrix: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the `matrix`, its singular values made about 1.

    That is the matrix times the inverse root of its Gram matrix. Each step is a polynomial in the
    latter, so all the work is on square matrices of the smaller side.
    """
    is_tall, n = matrix.shape[0] >= matrix.shape[1], min(matrix.shape[0], matrix.shape[1])
    gram, squared, step, spare = _zeros(n, n), _zeros(n, n), _zeros(n, n), _zeros(n, n)
    if is_tall:
        np.dot(matrix.T, matrix, gram)
    else:
        np.dot(matrix, matrix.T, gram)
    size = _norm(gram) + TINY
    _scale(gram, 1 / size)
    np.dot(gram, gram, squared)
    bound = math.sqrt(_norm(squared)) + 1 / n**2  # Closer than `size` to the largest eigenvalue.
    _scale(gram, 1 / bound)
    _scale(squared, 1 / bound**2)
    _quintic(QUINTICS[0], gram, squared, step)
    root = step.copy()
    for turn in range(1, len(QUINTICS)):
        np.dot(step, gram, spare)
        np.dot(step, spare, gram)  # That of the matrix after the steps so far.
        np.dot(gram, gram, squared)
        _quintic(QUINTICS[turn], gram, squared, step)
        np.dot(root, step, spare)
        root, spare = spare, root
    _scale(root, 1 / math.sqrt(size * bound))
    np.dot(matrix if is_tall else root, root if is_tall else matrix, out)


@inner
def _quintic(coef: np.ndarray, gram: np.ndarray, squared: np.ndarray, out: np.ndarray) -> None:
    """What a step multiplies the matrix by, given its Gram matrix and the square of that."""
    for i in range(len(out)):
        for j in range(len(out)):
            out[i, j] = coef[1] * gram[i, j] + coef[2] * squared[i, j]
        out[i, i] += coef[0]


@kernel
def descend(
    values: np.ndarray, layout: np.ndarray, by_adam: np.ndarray, rates: np.ndarray, Z: np.ndarray,
    column: np.ndarray, batches: np.ndarray, slope: np.ndarray, curvature: np.ndarray,
    mean: np.ndarray,
) -> None:  # fmt: skip
    """Move `values` in place, and add their mean over the later half of the `batches` to `mean`.

    Args:
        by_adam: The positions that Adam moves, at these `rates`.
        column: For each input, the position of the scale that it is multiplied by.
    """
    size, n_inputs, n_outputs, width = batches.shape[1], Z.shape[1], slope.shape[1], layout[0, 2]
    state, adam = _zeros(4, len(values)), _zeros(2, len(by_adam))
    gradient, momentum, scaled, move = state[0], state[1], state[2], state[3]
    inputs, derivatives = _zeros(size, n_inputs), _zeros(2, size * n_outputs)
    for update in range(len(batches)):
        for row in range(size):
            drawn = batches[update, row]
            for j in range(n_inputs):
                inputs[row, j] = Z[drawn, j]
            for k in range(n_outputs):
                derivatives[0, row * n_outputs + k] = slope[drawn, k]
                derivatives[1, row * n_outputs + k] = curvature[drawn, k]
        _apply_scales(values, column, width, scaled)
        backpropagate(scaled, layout, inputs, derivatives[0], derivatives[1], gradient)
        _chain_scales(values, column, width, gradient)
        for i in range(len(values)):
            momentum[i] = MOMENTUM * momentum[i] + gradient[i]
        for i in range(len(layout)):
            first, n_in, n_out = layout[i, 0], layout[i, 1], layout[i, 2]
            if i < len(layout) - 1:
                direction = _matrix(momentum, first, n_in, n_out)
                orthogonalise(direction, _matrix(move, first, n_in, n_out))
            weights, own = values[first:], move[first:]
            for j in range(n_in * n_out):
                weights[j] = KEPT * weights[j] - MUON_RATE * own[j]
        _adam(values, gradient, by_adam, rates, adam, update + 1)
        if update >= len(batches) // 2:
            share = np.float32(1 / (len(batches) - len(batches) // 2))
            for i in range(len(values)):
                mean[i] += share * values[i]


@inner
def _apply_scales(values: np.ndarray, column: np.ndarray, width: int, out: np.ndarray) -> None:
    """The parameters, with the scales multiplied into the first layer."""
    for i in range(len(values)):
        out[i] = values[i]
    for j in range(len(column)):
        own, scale = out[j * width :], values[column[j]]
        for unit in range(width):
            own[unit] *= scale


@inner
def _chain_scales(values: np.ndarray, column: np.ndarray, width: int, gradient: np.ndarray) -> None:
    """From the gradient by what `_apply_scales` gave, to that by `values`; in place."""
    for j in range(len(column)):
        gradient[column[j]] = 0
    for j in range(len(column)):
        own, weights, scale = gradient[j * width :], values[j * width :], values[column[j]]
        gradient[column[j]] += np.dot(own[:width], weights[:width])
        for unit in range(width):
            own[unit] *= scale


@inner
def _adam(
    values: np.ndarray, gradient: np.ndarray, positions: np.ndarray, rates: np.ndarray,
    moments: np.ndarray, count: int,
) -> None:  # fmt: skip
    length = math.sqrt(1 - SECOND_MEMORY ** float(count)) / (1 - FIRST_MEMORY ** float(count))
    length *= min(count / WARM_UP, 1.0)
    for i in range(len(positions)):
        own = gradient[positions[i]]
        moments[0, i] += (1 - FIRST_MEMORY) * (own - moments[0, i])
        moments[1, i] += (1 - SECOND_MEMORY) * (own * own - moments[1, i])
        direction = moments[0, i] / (math.sqrt(moments[1, i]) + 1e-6)
        values[positions[i]] -= length * rates[i] * direction
