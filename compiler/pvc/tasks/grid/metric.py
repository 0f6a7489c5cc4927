"""F1 for a grid's points. A point is right if it lies on a box of its class that is still free."""

from pathlib import Path

import numpy as np

from pvc.tasks.detect.precision import Objects
from pvc.tasks.hits import Hits, HitsMetric
from pvc.tasks.metric import Examples, Sketch
from pvc.tasks.prediction import Prediction
from pvc.tasks.true_boxes import named, true_boxes


class PointsF1(HitsMetric):
    def examples(self, data: Path) -> Examples:
        return true_boxes(data, self.labels, first=1)

    def judge(self, prediction: Prediction, truth: Objects) -> Hits:
        starts, ends = truth.corners[:, :2], truth.corners[:, 2:]
        centres, free = (starts + ends) / 2, ~truth.crowds
        right, false = list[int](), list[int]()
        for point in sorted(prediction.points or (), key=lambda point: -point.confidence):
            label, place = self.labels.index(point.label), np.array([point.x, point.y])
            # An object that is smaller than a cell need only lie in the point's cells.
            offsets = centres - point.box[:2]
            in_cells = ((offsets >= 0) & (offsets <= point.box[2:])).all(axis=1)
            on_box = ((starts <= place) & (place <= ends)).all(axis=1)
            fits = (on_box | in_cells) & (truth.classes == label)
            if (fits & free).any():
                distances = np.where(fits & free, np.hypot(*(centres - place).T), np.inf)
                free[distances.argmin()] = False
                right.append(label)
            elif not (fits & truth.crowds).any():
                false.append(label)
        return Hits(right, false, truth.classes[free].tolist())

    def sketch(self, prediction: Prediction, truth: Objects) -> Sketch:
        found = [(p.label, (p.x - 1, p.y - 1, p.x + 1, p.y + 1)) for p in prediction.points or ()]
        return Sketch(self.judge(prediction, truth).caption, named(truth, self.labels), found)


METRIC = PointsF1
