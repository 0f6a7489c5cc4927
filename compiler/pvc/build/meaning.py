"""What a model's ends mean: the pixels that go in, and the task and labels that come out."""

from collections.abc import Mapping
from typing import Any, Protocol

from pvc.build.pixels import Pixels
from pvc.build.remarks import Remarks
from pvc.build.request import Request
from pvc.build.task import Ending, choose_task
from pvc.runtime.description import Description, End

Ends = tuple[End, ...]


class Told(Protocol):
    """What a model's file tells."""

    @property
    def preprocessing(self) -> Mapping[str, Any]: ...
    @property
    def labels(self) -> tuple[str, ...]: ...


class Meaning:
    """Made before quantising, so that wrong labels or flags are refused before the slow work."""

    def __init__(
        self,
        request: Request,
        told: Told,
        inputs: Ends,
        outputs: Ends,
        ending: Ending,
        remarks: Remarks,
    ) -> None:
        self._request, self._remarks = request, remarks
        self.pixels = Pixels(request.settings, told.preprocessing, inputs)
        image = self.pixels.draft.shape if self.pixels.draft else None
        shapes = [end.shape for end in outputs]
        self.task, self.labels = choose_task(
            request.settings, ending, shapes, image, told.labels, remarks
        )

    def describe(self, inputs: Ends, outputs: Ends) -> Description:
        """With the ends of the model that will run."""
        settings = self._request.settings
        return Description(
            self._request.name,
            inputs,
            outputs,
            self.labels,
            self.pixels.settle(inputs[0], self._remarks),
            self.task,
            settings.window,
            settings.camera.orientation,
            settings.camera.sensor,
        )
