import numpy as np
import pytest

from pvc.build.pipeline import build
from pvc.evaluate.engines import built_model
from pvc.formats import load_model
from pvc.ir.interpreter import run_graph
from pvc.vision import Preprocessor
from pvc_models.scenes.pipes import pipe_frames
from pvc_models.scenes.tracks import track_frames
from pvc_models.shipped import shipped_project


@pytest.mark.parametrize(
    ("recipe", "board", "frames", "instructions"),
    [("pipe-features", "esp32cam", pipe_frames, 12e6), ("line-follow", "h7", track_frames, 8e6)],
)
def test_a_shipped_model_fits_its_board_and_knows_unseen_frames(
    recipe, board, frames, instructions, tmp_path
):
    project = shipped_project(recipe)
    built = build(project, board=board, out=tmp_path)
    assert built.report.latency.instructions <= instructions
    assert built.report.latency.ms <= 1000 / 12.5
    assert sum(built.report.ram.blocks) <= 32 * 1024

    model, unseen = built_model(built), list(frames(180, 2, True))
    assert np.mean([model.predict(frame).label == label for frame, label in unseen]) >= 0.95

    # Fine-tuning starts from the float file, so it must be the same model.
    graph, inputs = (
        load_model(project / "model.keras").graph,
        Preprocessor(built.report.preprocessing),
    )
    for frame, _ in unseen[:6]:
        scores = run_graph(graph, [inputs(frame)[None]])[0][0]
        np.testing.assert_allclose(model.predict(frame).probabilities, scores, atol=0.08)
