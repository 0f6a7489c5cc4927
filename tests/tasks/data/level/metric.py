"""An image in the folder `light` should have a high level, and the others a low one."""

from pvc.tasks.metric import Metric


class Right(Metric):
    gated = "right"

    def examples(self, data):
        return [(path, path.parent.name == "light") for path in data.glob("*/*.png")], []

    def judge(self, prediction, truth):
        return (prediction.level > 128) == truth

    def figures(self, judgements):
        return {"right": sum(judgements) / len(judgements)}


METRIC = Right
