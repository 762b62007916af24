"""Trains a finder and a classifier of handwritten digits, and draws a page that is new to both."""

from pathlib import Path

import numpy as np
import onnx
from PIL import Image
from skl2onnx import to_onnx
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

SIZE, MARGIN = 8, 2
WINDOW = SIZE + 2 * MARGIN
CORNERS = [(4, 3), (21, 17), (37, 6), (52, 20)]

# A network that scores one window, slid over the page. It keeps only the best score near each spot.
FINDER = f"""
<ir_version: 9, opset_import: ["": 18]>
finder (float[N, 1, H, W] ink) => (float[N, 1, Y, X] scores) {{
    sums = Conv <pads = {[MARGIN] * 4}> (ink, w0, b0)
    hidden = Relu(sums)
    logits = Conv(hidden, w1, b1)
    best = MaxPool <kernel_shape = [9, 9], pads = [4, 4, 4, 4]> (logits)
    is_best = Equal(logits, best)
    kept = Cast <to = 1> (is_best)
    all = Sigmoid(logits)
    scores = Mul(all, kept)
}}"""


def train_finder(digits: np.ndarray) -> onnx.ModelProto:
    """It learns to tell a digit in the middle of a window from one that is off to a side."""
    random = np.random.default_rng(0)
    windows, is_centred = [], []
    for digit in np.pad(digits, ((0, 0), (WINDOW, WINDOW), (WINDOW, WINDOW))):
        near, far = random.integers(-1, 2, (2, 2)), random.integers(-10, 11, (6, 2))
        for shift in [(0, 0), (0, 0), *near, *far]:
            y, x = np.add(shift, WINDOW - MARGIN)
            windows.append(digit[y : y + WINDOW, x : x + WINDOW].ravel())
            is_centred.append(not any(shift))
    network = MLPClassifier([16], learning_rate_init=0.01, tol=0.005, random_state=0)
    network.fit(windows, is_centred)
    (w0, w1), (b0, b1) = network.coefs_, network.intercepts_
    weights = {"w0": w0.T.reshape(-1, 1, WINDOW, WINDOW), "w1": w1.T[..., None, None]}
    model = onnx.parser.parse_model(FINDER)
    for name, values in (weights | {"b0": b0, "b1": b1}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    return model


def train_classifier(digits: np.ndarray, labels: np.ndarray) -> onnx.ModelProto:
    rows = digits.reshape(len(digits), -1)
    classifier = LogisticRegression(max_iter=1000).fit(rows, labels)
    return to_onnx(classifier, rows[:1], options={"zipmap": False}, target_opset=18)


def draw_page(digits: np.ndarray) -> Image.Image:
    ink = np.zeros((32, 64))
    for (x, y), digit in zip(CORNERS, digits, strict=True):
        ink[y : y + SIZE, x : x + SIZE] = digit
    return Image.fromarray(np.uint8(np.round(255 * (1 - ink))))


def main(folder: Path) -> list[int]:
    """Gives the digits on the page, from left to right."""
    data, shown = load_digits(), len(CORNERS)
    digits, labels = np.float32(data.images / 16), data.target
    onnx.save(train_finder(digits[:-shown]), folder / "finder/model.onnx")
    onnx.save(train_classifier(digits[:-shown], labels[:-shown]), folder / "digits.onnx")
    draw_page(digits[-shown:]).save(folder / "page.png")
    return labels[-shown:].tolist()


if __name__ == "__main__":
    print("page.png shows", *main(Path(__file__).parent))
