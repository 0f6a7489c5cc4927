"""What a model's tensors mean: the pixels that go in, and the task and labels that come out."""

from collections.abc import Mapping
from typing import Any, Protocol

from pvc.build.request import Request
from pvc.build.task import Findings, choose_task
from pvc.calibration.pixel_scaling import Pixels
from pvc.common.diagnostics import Diagnostics
from pvc.errors import Refusal
from pvc.platforms.commands import command_letters
from pvc.runtime.app import App, CameraConfig, TensorSpec, Uart
from pvc.tasks.task import Ending

TensorSpecs = tuple[TensorSpec, ...]


class Metadata(Protocol):
    """What a model's file tells."""

    @property
    def preprocessing(self) -> Mapping[str, Any]: ...
    @property
    def labels(self) -> tuple[str, ...]: ...


class Semantics:
    """Made before quantising, so that wrong labels or flags are refused before the slow work."""

    def __init__(
        self,
        request: Request,
        metadata: Metadata,
        inputs: TensorSpecs,
        outputs: TensorSpecs,
        endings: tuple[Ending, ...],
        findings: Findings,
        diagnostics: Diagnostics,
    ) -> None:
        self._request, self._diagnostics = request, diagnostics
        self.pixels = Pixels(request.settings, metadata.preprocessing, inputs)
        image = self.pixels.draft.shape if self.pixels.draft else None
        shapes = [end.shape for end in outputs]
        self.task, self.labels = choose_task(
            request, endings, shapes, image, metadata.labels, findings, diagnostics
        )
        self.pixels.default_to(self.task.usual_pixels)

    def app(
        self, inputs: TensorSpecs, outputs: TensorSpecs, diagnostics: Diagnostics | None = None
    ) -> App:
        """With the inputs and outputs of the model that will run."""
        settings = self._request.settings
        preprocessing = self.pixels.settle(inputs[0], diagnostics or self._diagnostics)
        uart = None
        if given := settings.uart:
            self.task.require_steering()
            if preprocessing is None:
                raise Refusal("[uart]: commands come from a model of images; remove that table")
            uart = Uart(
                given.port, given.pin, given.baud, command_letters(self.labels, given.commands)
            )
        return App(
            self._request.name,
            inputs,
            outputs,
            self.labels,
            preprocessing,
            self.task,
            settings.window,
            CameraConfig(**settings.camera.model_dump()),
            uart,
        )
