"""Settles what a run will be, from its recipe, its flags and the model that it starts from."""

from dataclasses import dataclass, replace
from pathlib import Path

from pvc.errors import Refusal
from pvc.formats import load_model
from pvc.project.settings import FILE_NAME, load_settings
from pvc.vision import Preprocessing
from pvc_models.networks.architecture import Architecture
from pvc_models.shipped import shipped_project
from pvc_models.training.classify.probe import has_colour, share_without_line
from pvc_models.training.classify.recipes import Recipe
from pvc_models.training.job import Options, Plan
from pvc_models.training.project import MODEL_FILE

PIXEL_RANGE = (0.0, 1.0)
PRETRAINED_SIZE = 96
MOST_LOST_LINES = 0.15


@dataclass(frozen=True)
class EarlierModel:
    """A model that `pvc train` left."""

    path: Path
    labels: tuple[str, ...]


@dataclass(frozen=True)
class RunConfig:
    spec: Preprocessing
    network: Architecture | EarlierModel
    pretrained: bool
    description: str
    notes: tuple[str, ...] = ()
    name: str = ""
    """The architecture's, for a new network."""

    @staticmethod
    def new(spec: Preprocessing, name: str, network: Architecture, pretrained: bool) -> "RunConfig":
        if pretrained and not network.family.startswith("mobilenet"):
            raise Refusal(f"--from imagenet has weights for the MobileNets, not for {name}")
        origin = "ImageNet weights" if pretrained else "scratch"
        return RunConfig(spec, network, pretrained, f"{name} from {origin}", name=name)

    @property
    def plan(self) -> Plan:
        return Plan(self.name, max(self.spec.height, self.spec.width), self.pretrained)

    @property
    def network_note(self) -> str:
        height, width, channels = self.spec.shape
        kind = "colour" if channels == 3 else "grey"
        kind = kind if self.spec.binarize == "off" else "binarised"
        return f"Network: {self.description}, on {width}x{height} {kind} pixels."


def make_config(
    recipe: Recipe, options: Options, classes: dict[str, list[Path]] | None
) -> RunConfig:
    config = _as_asked(recipe, options, classes)
    if not classes or config.spec.binarize == "off":
        return config
    # The firmware stops where it finds no line, however well the network has learned.
    if (lost := share_without_line(classes, config.spec)) <= MOST_LOST_LINES:
        return config
    finding = f"Binarisation finds no line in {lost:.0%} of the frames that should have one"
    if options.binarize or (options.start and isinstance(config.network, EarlierModel)):
        advice = "the robot will stop there. Try --binarize off, from scratch."
        return replace(config, notes=(f"{finding}, and {advice}",))
    plain = _as_asked(recipe, replace(options, binarize="off"), classes)
    return replace(plain, notes=(f"{finding}, so the network is given them as they are.",))


def _shaping_flags(options: Options) -> list[str]:
    flags = "architecture", "size", "colour"
    return [f"--{flag}" for flag in flags if getattr(options, flag) is not None]


def refuse_reshaping(options: Options) -> None:
    if shaped := " and ".join(_shaping_flags(options)):
        raise Refusal(f"--from {options.start} keeps that model's shape: leave out {shaped}")


def _as_asked(recipe: Recipe, options: Options, classes: dict[str, list[Path]] | None) -> RunConfig:
    as_shipped = (recipe.binarize == "off") == ((options.binarize or recipe.binarize) == "off")
    fine_tunes = recipe.simulator and classes and not _shaping_flags(options) and as_shipped
    start = options.start or ("shipped" if fine_tunes else "scratch")
    if start in ("scratch", "imagenet"):
        return _new(recipe, options, classes, pretrained=start == "imagenet")
    refuse_reshaping(options)
    if start != "shipped":
        return continued(Path(start), options, start, recipe.settings.get("task"))
    if not recipe.simulator:
        raise Refusal(f"no model is shipped for {recipe.name}: start from scratch or imagenet")
    return continued(shipped_project(recipe.name), options, f"the shipped {recipe.name} model")


def _new(
    recipe: Recipe, options: Options, classes: dict[str, list[Path]] | None, pretrained: bool
) -> RunConfig:
    usual = "mobilenet-v2-1.0" if pretrained else recipe.architecture
    name, own_size = recipe.network(options.architecture or usual)
    architecture = Architecture.parse(name)
    usual_size = PRETRAINED_SIZE if pretrained else max(recipe.size, architecture.sizes[0])
    size = options.size or own_size or usual_size
    if size not in (sizes := architecture.sizes):
        raise Refusal(f"{name} takes a --size from {sizes[0]} to {sizes[-1]}, not {size}")
    binarize = options.binarize or recipe.binarize
    if options.colour and binarize != "off":
        raise Refusal("a binarised frame has no colour: add --binarize off, or drop --colour")
    colour = recipe.colour if options.colour is None else options.colour
    if colour is None:
        colour = binarize == "off" and classes is not None and has_colour(classes)
    spec = Preprocessing(
        size,
        size,
        3 if colour else 1,
        PIXEL_RANGE,
        resize=options.resize or recipe.resize,
        binarize=binarize,
    )
    return RunConfig.new(spec, name, architecture, pretrained)


def continued(
    place: Path, options: Options, description: str, task: str | None = None
) -> RunConfig:
    """From the earlier model at `place`. A `task` of None is a classifier's."""
    path = place / MODEL_FILE if place.is_dir() else place
    if not (path.suffix == ".keras" and path.is_file() and (path.parent / FILE_NAME).is_file()):
        raise Refusal(
            f"--from {place}: give scratch, shipped, imagenet, or a folder that `pvc train` "
            f"left, with its {MODEL_FILE} and {FILE_NAME}"
        )
    settings = load_settings(path.parent)
    if not isinstance(settings.labels, tuple) or settings.pixel_range != PIXEL_RANGE:
        raise Refusal(f"{path.parent / FILE_NAME} lacks the labels or pixel_range of `pvc train`")
    if (earlier := settings.task or "classify") != (task or "classify"):
        raise Refusal(f"--from {place}: that model's task is {earlier}, which is not this recipe's")
    # pvc's own reader runs nothing, and refuses a file with code in it before Keras sees it.
    graph = load_model(path).graph
    _, height, width, channels = graph.inputs[0].shape
    if graph.outputs[0].shape[-1] != len(settings.labels):
        raise Refusal(f"{path.parent / FILE_NAME} does not have one label for each output")
    if channels != 1 and options.binarize not in (None, "off"):
        raise Refusal(f"{path} takes colour, and a binarised frame has none: drop --binarize")
    spec = Preprocessing(
        height,
        width,
        channels,
        PIXEL_RANGE,
        resize=options.resize or settings.resize or "crop",
        binarize=options.binarize or settings.binarize or "off",
    )
    return RunConfig(spec, EarlierModel(path, settings.labels), True, f"fine-tuning {description}")
