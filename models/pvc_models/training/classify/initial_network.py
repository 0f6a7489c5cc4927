"""The network that a run starts from."""

from collections.abc import Sequence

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


def starting_network(config: RunConfig, labels: Sequence[str]) -> KerasModel:
    if isinstance(config.network, EarlierModel):
        return _relabelled(config.network, labels)
    network = build_classifier(config.network, config.spec.shape, len(labels))
    if config.pretrained:
        load_imagenet_weights(network, config.network)
    return network


def _relabelled(earlier: EarlierModel, labels: Sequence[str]) -> KerasModel:
    """The earlier network under a new head, in which a class that it knew keeps its weights."""
    old = keras.saving.load_model(earlier.path, compile=False, safe_mode=True)
    old_head = old.layers[-1]
    if old_head.name != HEAD:
        raise Refusal(f"{earlier.path} is not a classifier that `pvc train` left")
    network = with_head(old.input, old_head.input, len(labels))
    known = {_meaning(label): index for index, label in enumerate(earlier.labels)}
    known |= {label: index for index, label in enumerate(earlier.labels)}
    weights = network.get_layer(HEAD).get_weights()
    for index, label in enumerate(labels):
        if (source := known.get(label, known.get(_meaning(label)))) is not None:
            for new_part, old_part in zip(weights, old_head.get_weights(), strict=True):
                new_part[..., index] = old_part[..., source]
    network.get_layer(HEAD).set_weights(weights)
    return network
