import numpy as np
import pytest

from pvc.build.pipeline import build
from pvc.evaluate.engines import built_model
from pvc.formats import load_model
from pvc.ir.interpreter import run_graph
from pvc.vision import Preprocessor
from pvc_models.scenes.no_pipe import no_pipe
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


def test_the_pipe_model_knows_an_old_sewer_and_gives_no_vote_without_a_pipe(tmp_path):
    model = built_model(build(shipped_project("pipe-features"), board="esp32cam", out=tmp_path))
    sewers = [frame for frame, label in list(pipe_frames(150, 3, False))[105:] if label == "plain"]
    answers = [model.predict(frame) for frame in sewers]
    assert np.mean([one.vote is not None and one.label == "plain" for one in answers]) >= 0.7
    random = np.random.default_rng(3)
    assert sum(model.predict(no_pipe(random)).vote is not None for _ in range(100)) <= 4
