"""The modelled time of a whole turn of the frame loop, and the frames a second that it allows."""

from pvc.backend.schedule.cost import LINE_BYTES, external_cycles
from pvc.platforms.base import CameraFrames, CompiledApp
from pvc.project.report import FrameTime
from pvc.vision.cost import preprocessing_instructions

_CYCLES_PER_INSTRUCTION = 1.6  # about what the cycle model gives for resizing colour on an S3
_DECODING = (10, 5_000)  # instructions that are allowed for each output value, and for a frame


def frame_time(compiled: CompiledApp, camera: CameraFrames | None, cores: int) -> FrameTime | None:
    """None where no camera feeds the model."""
    app, board, model = compiled.app, compiled.board, compiled.model
    if camera is None or app.preprocessing is None:
        return None
    sides = (camera.width, camera.height)
    width, height = sides[::-1] if app.camera.rotation % 180 else sides
    instructions = preprocessing_instructions(app.preprocessing, width, height, camera.colour)
    preprocessing = instructions * _CYCLES_PER_INSTRUCTION
    if model.input_block is not None:
        preprocessing /= cores
    # The frame is read through the cache, and its copy is written through it and then dropped.
    machine, size = board.machine(), width * height * (2 if camera.colour else 1)
    if camera.is_external:
        preprocessing += size / LINE_BYTES * machine.miss_cycles
    if camera.is_copied_out:
        preprocessing += external_cycles(machine, size) * (1 if camera.is_external else 2 / 3)
    values = sum(output.nbytes for output in app.outputs)
    decoding = (_DECODING[0] * values + _DECODING[1]) * _CYCLES_PER_INSTRUCTION
    running = model.two_core_cycles if cores > 1 else model.cycles
    ms = board.milliseconds(round(preprocessing + running + decoding))
    return FrameTime(
        ms=ms,
        preprocess_ms=board.milliseconds(round(preprocessing)),
        model_ms=board.milliseconds(running),
        decode_ms=board.milliseconds(round(decoding)),
        fps=round(min(1000 / ms, camera.fps or float("inf")), 2),
        camera_fps=camera.fps,
        method="modelled",
    )
