"""Where a classifier's frames come from, and which of them are held out."""

from pvc.errors import Refusal
from pvc.vision import Preprocessing
from pvc_models.training.classify.dataset import (
    Dataset,
    SplitDataset,
    load_classes,
    load_frames,
    training_classes,
    validation_classes,
)
from pvc_models.training.classify.recipes import Recipe
from pvc_models.training.classify.split import Split, folds
from pvc_models.training.job import Options

FEWEST_SAMPLES = 40
MOST_SIMULATED_HELD_OUT = 1800


class DataSource:
    """The user's images or the recipe's simulator. The same frames are held out at every size."""

    def __init__(self, recipe: Recipe, options: Options) -> None:
        self._recipe, self._options = recipe, options
        self._count = options.samples or recipe.samples
        self._split: Split | None = None
        if options.data and options.samples:
            raise Refusal("--samples counts simulated frames: leave out either it or DATA")
        if not (options.data or recipe.simulator):
            raise Refusal(f"{recipe.name} needs DATA: a folder with a subfolder of images a class")
        if not options.data and self._count < FEWEST_SAMPLES:
            raise Refusal(f"--samples must be at least {FEWEST_SAMPLES}")
        self.classes = training_classes(options.data) if options.data else None

    def load(self, spec: Preprocessing) -> SplitDataset:
        whole = load_classes(self.classes, spec) if self.classes else self._simulate(spec, False)
        if self._options.validation:
            given = validation_classes(self._options.validation, whole.labels)
            return SplitDataset(whole, load_classes(given, spec))
        if not self.classes:
            return SplitDataset(whole, self._simulate(spec, held_out=True))
        self._split = self._split or next(folds(whole.pictures, whole.classes, self._options.seed))
        return whole.divide(self._split)

    def _simulate(self, spec: Preprocessing, held_out: bool) -> Dataset:
        assert self._recipe.simulator
        count = min(self._count // 4, MOST_SIMULATED_HELD_OUT) if held_out else self._count
        return load_frames(self._recipe.simulator(count, self._options.seed, held_out), count, spec)
