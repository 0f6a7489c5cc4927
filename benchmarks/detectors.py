"""Holds pvc's boxes to those of a detector's own runtime, on photographs.

    python benchmarks/detectors.py FAMILY MODEL PHOTOS [KEY=VALUE ...]

The keys go to `pvc build`. The reference shares nothing with pvc: OpenCV fits each photograph to
the input, LiteRT or ONNX Runtime runs the whole file, and the family's published formula decodes
its outputs. A reference box is confident from 0.5. It is matched by one of the same label that
overlaps it by 0.8 and whose score is within 0.12.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

import pvc
from pvc.build.pipeline import build
from pvc.data.images import list_images, read_image

LEAST, CONFIDENT, OVERLAP, SCORE_GAP = 0.25, 0.5, 0.8, 0.12


def sigmoid(x):
    return 1 / (1 + np.exp(-np.clip(x, -50, 50)))


def corners(centres, sizes):
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1).reshape(-1, 4)


def overlaps(box, others):
    sides = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0)
    areas = np.prod(box[2:] - box[:2]) + np.prod(others[:, 2:] - others[:, :2], axis=1)
    return sides.prod(axis=1) / np.maximum(areas - sides.prod(axis=1), 1e-9)


def suppressed(boxes, scores, overlap=0.5, least=LEAST, blends=False):
    """Rows of a box, its score and its label."""
    labels, best = scores.argmax(axis=1), scores.max(axis=1)
    left, kept = [n for n in np.argsort(-best, kind="stable") if best[n] >= least], []
    while len(left := np.array(left, int)):
        first = left[0]
        same = (overlaps(boxes[first], boxes[left]) > overlap) & (labels[left] == labels[first])
        same[0] = True
        mean = np.average(boxes[left[same]], axis=0, weights=best[left[same]])
        kept.append([*(mean if blends else boxes[first]), best[first], labels[first]])
        left = left[~same]
    return np.reshape(kept, (-1, 6))


def cells(rows, columns):
    return np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1)


def in_pixels(boxes, size):
    return boxes * np.tile(size, 2) if np.median(boxes) < 2 else boxes


def yolov8(outputs, size, anchors):
    table = outputs[0][0].T
    return suppressed(in_pixels(corners(table[:, :2], table[:, 2:4]), size), table[:, 4:])


def yolov5(outputs, size, anchors):
    table = outputs[0][0]
    boxes = in_pixels(corners(table[:, :2], table[:, 2:4]), size)
    return suppressed(boxes, table[:, 5:] * table[:, 4:5])


def yolo26(outputs, size, anchors):
    table = outputs[0][0]
    return np.c_[in_pixels(table[:, :4], size), table[:, 4:]]


def yolox(outputs, size, anchors):
    table, grids = outputs[0][0], [(s, cells(*size[::-1] // s).reshape(-1, 2)) for s in (8, 16, 32)]
    strides = np.concatenate([np.full((len(grid), 1), stride) for stride, grid in grids])
    centres = (table[:, :2] + np.concatenate([grid for _, grid in grids])) * strides
    return suppressed(
        corners(centres, np.exp(table[:, 2:4]) * strides), table[:, 5:] * table[:, 4:5]
    )


def yolov2(outputs, size, anchors):
    boxes, scores = [], []
    for (output,) in outputs:
        grid = output.reshape(*output.shape[:2], len(anchors), -1)
        centres = (
            (sigmoid(grid[..., :2]) + cells(*grid.shape[:2])[:, :, None]) * size / grid.shape[1::-1]
        )
        boxes.append(corners(centres, np.exp(grid[..., 2:4]) * anchors))
        powers = np.exp(grid[..., 5:]).reshape(-1, grid.shape[-1] - 5)
        scores.append(sigmoid(grid[..., 4]).reshape(-1, 1) * powers / powers.sum(1, keepdims=True))
    return suppressed(np.concatenate(boxes), np.concatenate(scores))


def ssd(outputs, size, anchors):
    boxes, labels, scores = (output[0] for output in outputs[:3])
    return np.c_[boxes[:, [1, 0, 3, 2]] * np.tile(size, 2), scores, labels]


def blazeface(outputs, size, anchors):
    layers = {896: ((16, 2), (8, 6)), 2304: ((48, 1),)}[outputs[0].shape[1]]
    places = [np.repeat((cells(n, n).reshape(-1, 2) + 0.5) / n, each, 0) for n, each in layers]
    codes = outputs[0][0]
    boxes = corners(codes[:, :2] + np.concatenate(places) * size, codes[:, 2:4])
    return suppressed(boxes, sigmoid(outputs[1][0]), 0.3, 0.5, blends=True)


def fastestdet(outputs, size, anchors):
    grid = outputs[0][0].transpose(1, 2, 0)
    centres = (np.tanh(grid[..., 1:3]) + cells(*grid.shape[:2])) * size / grid.shape[1::-1]
    scores = (grid[..., :1] ** 0.6 * grid[..., 5:] ** 0.4).reshape(-1, grid.shape[2] - 5)
    return suppressed(corners(centres, sigmoid(grid[..., 3:5]) * size), scores, 0.45, 0.65)


FAMILIES = {
    each.__name__: each
    for each in (yolov8, yolov5, yolo26, yolox, yolov2, ssd, blazeface, fastestdet)
}


def own_runtime(model):
    """From one real image, channels last, to real outputs. Any other input is zero."""
    if model.suffix == ".onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(model)
        name = session.get_inputs()[0].name
        return lambda image: session.run(None, {name: image.transpose(2, 0, 1)[None]})
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(model))
    interpreter.allocate_tensors()

    def run(image):
        for end in interpreter.get_input_details():
            real = image[None] if end["shape"][-1] <= 3 else np.zeros(end["shape"])
            if (scale := end["quantization"][0]) > 0:
                limits = np.iinfo(end["dtype"])
                real = np.rint(real / scale + end["quantization"][1]).clip(limits.min, limits.max)
            interpreter.set_tensor(end["index"], real.astype(end["dtype"]))
        interpreter.invoke()
        return [
            (interpreter.get_tensor(end["index"]).astype(float) - end["quantization"][1])
            * (end["quantization"][0] or 1)
            for end in interpreter.get_output_details()
        ]

    return run


def fitted(photo, spec):
    """The model's input, and the scale and the offset of the photograph in it."""
    size, own = np.array([spec.width, spec.height]), np.array(photo.shape[1::-1])
    inner = np.rint(own * (size / own).min()).astype(int) if spec.resize == "letterbox" else size
    (left, top), picture = (size - inner) // 2, np.full(spec.shape, spec.padding, np.uint8)
    method = cv2.INTER_AREA if inner[0] < own[0] else cv2.INTER_LINEAR
    picture[top : top + inner[1], left : left + inner[0]] = cv2.resize(
        photo, inner, interpolation=method
    )
    low, high = spec.pixel_range
    real = low + picture[..., :: -1 if spec.channel_order == "bgr" else 1] * ((high - low) / 255)
    return ((real - spec.mean) / spec.std).astype(np.float32), inner / own, (left, top)


def compare(family, model, built, photos, anchors):
    run, spec = own_runtime(model), built.description.preprocessing
    built.decode_with(threshold=min(built.description.task.threshold, CONFIDENT))
    matched = wanted = extra = 0
    for path in list_images(photos):
        photo = cv2.cvtColor(read_image(path), cv2.COLOR_RGBA2RGB)
        image, scale, offset = fitted(photo, spec)
        theirs = family(run(image), np.array([spec.width, spec.height]), anchors)
        places = (theirs[:, :4] - np.tile(offset, 2)) / np.tile(scale, 2)
        theirs[:, :4] = places.clip(0, np.tile(photo.shape[1::-1], 2))
        rows = [
            [x, y, x + width, y + height, confidence, built.labels.index(label)]
            for label, confidence, (x, y, width, height) in built.predict(photo).boxes
        ]
        ours = np.reshape(rows, (-1, 6))
        for box in theirs[theirs[:, 4] >= CONFIDENT]:
            near = overlaps(box[:4], ours[:, :4]) * (ours[:, 5] == box[5])
            is_matched = ((near >= OVERLAP) & (abs(ours[:, 4] - box[4]) <= SCORE_GAP)).any()
            matched, wanted = matched + is_matched, wanted + 1
            if not is_matched:
                nearest = (
                    f"{near.max():.2f} at {ours[near.argmax(), 4]:.2f}" if len(ours) else "none"
                )
                print(f"  {path.name}: missed {box.round(2).tolist()}; the nearest is {nearest}")
        sure = ours[ours[:, 4] >= max(CONFIDENT, built.description.task.threshold) + SCORE_GAP]
        extra += sum(not (overlaps(box[:4], theirs[:, :4]) > 0.5).any() for box in sure)
    print(f"{model.name}: {matched} of {wanted} confident boxes matched, and {extra} added")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("keys", nargs="*", metavar="KEY=VALUE")
    options = parser.parse_args()
    keys = dict(pair.split("=", 1) for pair in options.keys)
    anchors = np.array(keys.get("anchors", "1,1").split(","), float).reshape(-1, 2)
    with tempfile.TemporaryDirectory() as folder:
        built = build(options.model, **{"target": "host", "out": folder, **keys})
        with pvc.load(built.folder) as model:
            compare(FAMILIES[options.family], options.model, model, options.photos, anchors)


if __name__ == "__main__":
    main()
