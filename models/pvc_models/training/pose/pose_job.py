"""The training job: fresh simulated frames in each epoch, mixed with annotated real ones."""

import hashlib
import math
import zipfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pvc.common.progress import progress
from pvc.errors import Refusal
from pvc.formats import load_model
from pvc.formats.onnx.export import export_onnx
from pvc.project.settings import FILE_NAME, Settings, save_settings
from pvc.tomlfile import nearest
from pvc_host.pipe.estimate import MODEL_FILE, PoseEstimator
from pvc_host.pipe.virtual_camera import SmallFrame, working_size
from pvc_models import shipped
from pvc_models.training.job import Job, Options
from pvc_models.training.pose.annotated import hold_out, read_examples
from pvc_models.training.pose.examples import Example, simulated_example, training_pair
from pvc_models.training.pose.loss import pose_loss
from pvc_models.training.pose.networks import ARCHITECTURES, LIGHT, RESNET_SIZE, build_network
from pvc_models.training.pose.simulate import held_out_frame
from pvc_models.type_aliases import Floats, KerasModel, Predict

SETTINGS = {
    "name": "pipe_pose",
    "target": "host",
    "runtime": "onnx",
    "task": "raw",
    "input": "array",
}
WEIGHTS_FILE = "weights.npz"
SHIPPED_WEIGHTS = Path(shipped.__file__).with_name("pipe-pose") / WEIGHTS_FILE
_RESNET_SIZES = range(32, 513)
_MOST_FRAMES_AN_EPOCH = 20_000
_MOST_REAL_SHARE = 0.5
_VIEWS_OF_A_REAL_FRAME = 40  # in an epoch


class PoseJob(Job):
    loss = staticmethod(pose_loss)
    weight_decay = 0.05

    def __init__(self, options: Options) -> None:
        architecture = (options.architecture or LIGHT).lower().replace("-", "")
        light = architecture == LIGHT
        self.grey = light
        self.real = read_examples(options.data, self.grey) if options.data else []
        if options.validation:
            self.held_out = read_examples(options.validation, self.grey)
        else:
            self.real, self.held_out = hold_out(self.real)
        start = options.start or ("shipped" if light and options.data else "scratch")
        self.network = _network(architecture, options.size, start)
        self.shape = tuple(self.network.input_shape[1:])
        fresh = start == "scratch"
        self.orthogonal_steps = fresh or not self.real
        self.learning_rate = options.learning_rate or (4e-3 if fresh and light else 5e-4)
        self.batch_size = options.batch_size or (48 if light else 16)
        samples = options.samples or (40_000 if fresh else 1200)
        self.epochs = options.epochs or math.ceil(samples / (2000 if fresh else 300))
        self.frames_an_epoch = math.ceil(samples / self.epochs)
        if self.frames_an_epoch > _MOST_FRAMES_AN_EPOCH:
            raise Refusal(f"an epoch holds up to {_MOST_FRAMES_AN_EPOCH:,} frames: raise --epochs")
        views = self.frames_an_epoch * (12 if light else 4)
        self.steps_per_epoch = math.ceil(views / self.batch_size)
        self.real_share = min(_VIEWS_OF_A_REAL_FRAME * len(self.real) / views, _MOST_REAL_SHARE)
        self.identity = _digest(self.real)
        self.notes = (
            f"Network: {architecture}, from {start}.",
            f"Data: {self.frames_an_epoch:,} new simulated frames in each epoch, and "
            f"{len(self.real):,} annotated ones; {len(self.held_out):,} more are held out.",
        )

    def batches(self, random: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        count = self.frames_an_epoch
        simulated = [
            simulated_example(random, self.grey) for _ in progress(range(count), "Rendering", count)
        ]
        return (self._batch(random, simulated) for _ in range(self.steps_per_epoch))

    def validate(self, predict: Predict) -> dict[str, float]:
        # On one thread, oneDNN takes a hundred times as long for a batch of one.
        estimator = PoseEstimator(lambda view: predict(np.stack([view, view]))[0], self.shape)
        figures = _errors(estimator, self._simulated_held_out, "simulated")
        return figures | _errors(estimator, self.held_out, "annotated")

    def export(self, folder: Path, predict: Predict) -> dict[str, Any]:
        export_network(self.network, folder)
        return {
            "network": self.network.name,
            "input": list(self.shape),
            "simulated_frames": self.epochs * self.frames_an_epoch,
            "annotated_frames": len(self.real),
            "held_out_frames": len(self.held_out),
        }

    def _batch(
        self, random: np.random.Generator, simulated: list[Example]
    ) -> tuple[Floats, Floats]:
        pairs = []
        for _ in range(self.batch_size):
            pool = self.real if random.random() < self.real_share else simulated
            pairs.append(training_pair(random, pool[random.integers(len(pool))], self.shape))
        views, targets = (np.array(part, np.float32) for part in zip(*pairs, strict=True))
        return views, targets

    @cached_property
    def _simulated_held_out(self) -> list[Example]:
        count = min(math.ceil(self.frames_an_epoch / 4), 100)
        frames = (held_out_frame(1, n, working_size(4, 3), self.grey) for n in range(count))
        return [Example(SmallFrame(f.pixels, f.view.camera), f.view.pose) for f in frames]


def prepare(options: Options) -> Job:
    for flag in ("colour", "mirror", "resize", "binarize"):
        if getattr(options, flag) is not None:
            raise Refusal(f"--{flag} is for the classifiers, not for pipe-pose")
    return PoseJob(options)


def export_network(network: KerasModel, folder: Path) -> None:
    """Write the ONNX model, the weights that `--from` takes, and a `pvc.toml` for the host."""
    source = folder / "model.keras"
    network.save(source)
    (folder / MODEL_FILE).write_bytes(export_onnx(load_model(source).graph).SerializeToString())
    source.unlink()
    np.savez(folder / WEIGHTS_FILE, *network.get_weights())
    settings = Settings.model_validate({"model": folder / MODEL_FILE, **SETTINGS})
    save_settings(settings, folder / FILE_NAME)


def _network(architecture: str, size: int | None, start: str) -> KerasModel:
    if architecture not in ARCHITECTURES:
        raise Refusal(f"pipe-pose has no {architecture!r}; {nearest(architecture, ARCHITECTURES)}")
    if size and (architecture == LIGHT or size not in _RESNET_SIZES):
        raise Refusal(
            "--size is for the ResNets, from 32 to 512; the light network's view is fixed"
        )
    if start == "imagenet":
        raise Refusal("pipe-pose starts --from scratch, shipped, or the folder of an earlier model")
    network = build_network(architecture, size or RESNET_SIZE)
    if start != "scratch":
        path = SHIPPED_WEIGHTS if start == "shipped" else Path(start, WEIGHTS_FILE)
        try:
            with np.load(path) as saved:
                network.set_weights([saved[f"arr_{n}"] for n in range(len(saved))])
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise Refusal(
                f"--from {start}: these are no weights of {architecture}; set --architecture"
            ) from None
    return network


def _digest(examples: list[Example]) -> str:
    digest = hashlib.sha256()
    for example in examples:
        digest.update(example.frame.pixels.tobytes())
        digest.update(repr((example.frame.camera, example.pose)).encode())
    return digest.hexdigest()


def _errors(estimator: PoseEstimator, examples: list[Example], name: str) -> dict[str, float]:
    """Mean errors of the tilt in degrees, and of the camera's place in radii."""
    misses = [
        estimator(each.frame.pixels, each.frame.camera).pose.vector - each.pose.vector
        for each in examples
        if each.pose
    ]
    if not misses:
        return {}
    axis, offset = np.linalg.norm(np.reshape(misses, (-1, 2, 2)), axis=2).mean(0).tolist()
    return {f"{name}_tilt_error": math.degrees(axis), f"{name}_offset_error": offset}
