"""From a classification recipe and the flags, to a classifier that is ready to train."""

from functools import lru_cache

from pvc_models.training.classify.classifier_job import ClassifierJob
from pvc_models.training.classify.data_source import DataSource
from pvc_models.training.classify.recipes import Recipe
from pvc_models.training.classify.run_config import make_config
from pvc_models.training.job import Options, Plan, Trainer


class ClassifierTrainer(Trainer):
    figure = "accuracy"

    def __init__(self, recipe: Recipe, options: Options) -> None:
        self._recipe, self._source = recipe, DataSource(recipe, options)
        self._load = lru_cache(maxsize=1)(self._source.load)

    def plan(self, options: Options) -> Plan:
        return make_config(self._recipe, options, self._source.classes).plan

    def job(self, options: Options) -> ClassifierJob:
        config = make_config(self._recipe, options, self._source.classes)
        return ClassifierJob(self._recipe, options, config, self._load(config.spec))
