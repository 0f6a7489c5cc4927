"""The network that a run starts from."""

from collections.abc import Sequence
from typing import Any

from pvc.errors import Refusal
from pvc.tasks.class_names import class_key
from pvc_models.keras_setup import keras
from pvc_models.networks.classifiers import HEAD, build_classifier, with_head
from pvc_models.networks.imagenet import load_imagenet_weights
from pvc_models.training.classify.run_config import EarlierModel, RunConfig
from pvc_models.type_aliases import KerasModel

# Other names for the classes of the shipped pipe-feature model.
_SYNONYMS = {
    **dict.fromkeys(("plainpipe", "straightpipe", "pipe"), "plain"),
    **dict.fromkeys(("tee", "teejunction"), "tjunction"),
}


def _meaning(label: str) -> str:
    return _SYNONYMS.get(class_key(label), class_key(label))


def starting_network(
    config: RunConfig, labels: Sequence[str], activation: str | None = "softmax"
) -> KerasModel:
    if isinstance(config.network, EarlierModel):
        return _relabelled(config.network, labels, activation)
    network = build_classifier(config.network, config.spec.shape, len(labels), activation)
    if config.pretrained:
        load_imagenet_weights(network, config.network)
    return network


def _relabelled(earlier: EarlierModel, labels: Sequence[str], activation: str | None) -> KerasModel:
    """The earlier network under a new head."""
    old = keras.saving.load_model(earlier.path, compile=False, safe_mode=True)
    old_head = old.layers[-1]
    if old_head.name != HEAD:
        raise Refusal(f"{earlier.path} is not a model that `pvc train` left")
    network = with_head(old.input, old_head.input, len(labels), activation)
    keep_known_outputs(network.get_layer(HEAD), labels, old_head, earlier.labels)
    return network


def keep_known_outputs(
    head: Any, labels: Sequence[str], old_head: Any, old_labels: Sequence[str]
) -> None:
    """A label that the old head knew keeps its weights."""
    known = {_meaning(label): index for index, label in enumerate(old_labels)}
    known |= {label: index for index, label in enumerate(old_labels)}
    weights = head.get_weights()
    for index, label in enumerate(labels):
        if (source := known.get(label, known.get(_meaning(label)))) is not None:
            for new_part, old_part in zip(weights, old_head.get_weights(), strict=True):
                new_part[..., index] = old_part[..., source]
    head.set_weights(weights)
