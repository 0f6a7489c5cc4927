"""An image in the folder `light` should have a high level, and the others a low one."""

from pvc.tasks.metric import Metric


class Right(Metric):
    gated = "right"

    def examples(self, data, labels):
        return [(path, path.parent.name == "light") for path in data.glob("*/*.png")], []

    def figures(self, labels, answers):
        right = [(prediction.level > 128) == is_high for prediction, is_high in answers]
        return {"right": sum(right) / len(right)}


METRIC = Right()
