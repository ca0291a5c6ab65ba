"""Train a two-layer network to tell a disc from the ring around it.

The model is plain Python and NumPy. `compiler.value_and_grad` reads its source and generates the backward
pass, and the gradient comes back in the structure of the parameters: a list of dicts of arrays.
"""

from typing import Any

import numpy as np

from isomorph import compiler

Array = np.ndarray[Any, Any]
Layers = list[dict[str, Array]]


def predict(layers: Layers, points: Array) -> Any:
    for layer in layers[:-1]:
        points = np.tanh(points @ layer["weights"] + layer["bias"])
    return points @ layers[-1]["weights"] + layers[-1]["bias"]


def loss(layers: Layers, points: Array, targets: Array) -> Any:
    """The cross-entropy of the softmax."""
    scores = predict(layers, points)
    scores = scores - np.max(scores, axis=1, keepdims=True)
    return np.mean(np.log(np.sum(np.exp(scores), axis=1)) - np.sum(scores * targets, axis=1))


def sample(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    points = rng.uniform(-1, 1, (count, 2))
    return points, (np.linalg.norm(points, axis=1) < 0.8).astype(int)


def train(steps: int = 500, rate: float = 0.5) -> float:
    """Returns the accuracy on points that the network has not seen."""
    rng = np.random.default_rng(0)
    points, labels = sample(rng, 400)
    targets = np.eye(2)[labels]
    layers = [{"weights": rng.normal(size=(m, n)), "bias": np.zeros(n)} for m, n in [(2, 16), (16, 2)]]

    loss_and_gradient = compiler.value_and_grad(loss)
    for step in range(steps):
        value, gradient = loss_and_gradient(layers, points, targets)
        for layer, slopes in zip(layers, gradient, strict=True):
            for name in layer:
                layer[name] -= rate * slopes[name]
        if step % 100 == 0:
            print(f"step {step:3}  loss {value:.4f}")

    points, labels = sample(rng, 1000)
    return float(np.mean(np.argmax(predict(layers, points), axis=1) == labels))


if __name__ == "__main__":
    print(f"accuracy on new points: {train():.1%}")
