"""Learning from folders, people's changes, and what the database keeps."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from PIL import Image

from pvc.errors import Refusal
from pvc_host.station import learner
from pvc_host.station.knowledge import Knowledge
from pvc_host.station.recognition import read_classes
from pvc_host.station.store import catalogue, edits, schema
from pvc_host.station.store.database import open_database
from pvc_host.station.store.overview import overview
from support import toys
from support.toys import scene

BOTH = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def seen(pvc, url, tmp_path):
    """The label that `recognize` gives to a new picture of each colour."""

    def labels(*colours):
        for colour in colours:
            Image.fromarray(scene(colour, seed=7)).save(tmp_path / f"{colour}.png")
        paths = [tmp_path / f"{colour}.png" for colour in colours]
        frames = pvc("station", "recognize", *paths, "--db", url, "--json").json["frames"]
        return [frame["objects"][0]["label"] for frame in frames]

    return labels


def meet(pipeline, colour, count, views=8):
    """Show the station a colour, and return the classes that it makes."""
    with pipeline.database.editing() as link:
        for seed in range(count):
            for sample in pipeline.recognize(scene(colour, seed=seed)).unknown:
                catalogue.add_sample(link, sample)
        made = learner.cluster_unknown(link, pipeline.knowledge, views)
        pipeline.knowledge = Knowledge(link)
    return made


def test_recognize_gives_boxes_and_null_for_the_unknown(pipeline, pvc, url, tmp_path):
    several = scene(("red", (8, 30, 60, 60)), ("yellow", (95, 20, 50, 50)))
    for name, pixels in (("a.png", several), ("b.png", scene())):
        Image.fromarray(pixels).save(tmp_path / name)
    call = ("station", "recognize", tmp_path / "a.png", tmp_path / "b.png", "--db", url)
    two, none = (frame["objects"] for frame in pvc(*call, "--json").json["frames"])
    assert [found["label"] for found in two] == ["red", None] and none == []
    assert two[1]["box"] == pytest.approx([95, 20, 50, 50], abs=4.5)
    whole = pvc(*call, "--whole", "--json").json["frames"]
    assert [[o["box"] for o in frame["objects"]] for frame in whole] == [[[0, 0, 160, 120]]] * 2
    assert "(nothing)" in pvc(*call).out


@BOTH
def test_learning_adds_forgets_nothing_and_repeats_nothing(pipeline, pvc, url, seen, tmp_path):
    name = "x'); DROP TABLE classes; -- <b>黄"
    more = toys.write_classes(tmp_path / "more", {name: "yellow", "RED": "red"}, count=14)
    learn = ("station", "learn", more, "--db", url, "--json")
    assert pvc(*learn).json["added"] == {name: 14, "RED": 2}
    assert pvc(*learn).json["added"] == {name: 0, "RED": 0}
    assert seen("red", "blue", "yellow", "purple") == ["red", "blue", name, None]
    assert pvc("station", "undo", "--db", url).code == 0
    assert seen("red", "yellow") == ["red", None]


def test_a_broken_image_leaves_the_classes_as_they_were(pipeline, pvc, url, seen, tmp_path):
    more = toys.write_classes(tmp_path / "more", {"yellow": "yellow"})
    (more / "yellow" / "99.jpg").write_text("no image")
    outcome = pvc("station", "learn", more, "--db", url)
    assert outcome.code == 2 and "99.jpg" in outcome.err
    assert seen("yellow") == [None]
    assert "subfolder" in pvc("station", "learn", more / "yellow", "--db", url).err


@BOTH
def test_rename_merge_and_reject_are_undone_in_turn(pipeline, pvc, url, seen):
    def change(*words):
        return pvc("station", *words, "--db", url)

    assert "did you mean `red`" in change("rename", "redd", "x").err
    assert "merge" in change("rename", "red", "Blue").err
    assert "one line" in change("rename", "red", "a\nb").err
    steps = {
        ("rename", "red", "cherry"): ["cherry", "green", "blue"],
        ("merge", "green", "cherry"): ["cherry", "cherry", "blue"],
        ("reject", "blue"): ["cherry", "cherry", None],
    }
    history = [["red", "green", "blue"], *steps.values()]
    for words, expected in steps.items():
        assert change(*words).code == 0
        assert seen("red", "green", "blue") == expected
    for expected in reversed(history[:-1]):
        assert change("undo").code == 0
        assert seen("red", "green", "blue") == expected
    for expected in history[1:]:
        assert change("redo").code == 0
        assert seen("red", "green", "blue") == expected
    assert "nothing to redo" in change("redo").err


def state(pipeline):
    with pipeline.database.reading() as link:
        return overview(link)


def edit(pipeline, change, *arguments):
    with pipeline.database.editing() as link:
        change(link, *arguments)
        pipeline.knowledge = Knowledge(link)


def labels_of(pipeline, colour):
    return [pipeline.recognize(scene(colour, seed=n)).objects[0].label for n in range(50, 64)]


@BOTH
def test_redo_brings_back_all_that_was_learned(pipeline):
    before, labels = state(pipeline), labels_of(pipeline, "red")
    edit(pipeline, edits.undo)
    assert state(pipeline)["classes"] == []
    assert meet(pipeline, "red", 16) == ["object-1"]
    edit(pipeline, edits.redo)
    assert state(pipeline)["classes"][:3] == before["classes"]
    assert labels_of(pipeline, "red") == labels


@BOTH
def test_undo_and_redo_allow_for_what_the_station_has_learned_between(pipeline):
    meet(pipeline, "yellow", 16, views=0)
    edit(pipeline, edits.name_cluster, state(pipeline)["clusters"][0]["samples"], "lemon")
    edit(pipeline, edits.undo)
    assert meet(pipeline, "yellow", 0) == ["object-1"]
    edit(pipeline, edits.redo)
    assert pipeline.knowledge.names == ["blue", "green", "red", "lemon"]
    edit(pipeline, edits.undo)
    assert meet(pipeline, "yellow", 0) == ["object-2"]


@pytest.mark.parametrize(("name", "first_seed"), [("red", 1000), ("red", 2000), ("cherry", 2000)])
def test_a_rejected_class_that_is_taught_again_is_recognised(pipeline, tmp_path, name, first_seed):
    (tmp_path / "again" / name).mkdir(parents=True)
    for seed in range(first_seed, first_seed + 12):
        Image.fromarray(scene("red", seed=seed)).save(tmp_path / "again" / name / f"{seed}.png")
    edit(pipeline, edits.reject, "red")
    pipeline.learn(read_classes(tmp_path / "again"))
    assert labels_of(pipeline, "red").count(name) >= 13
    assert "red" in pipeline.recognize(scene("red")).observed[0].identity.names
    edit(pipeline, edits.undo)
    assert labels_of(pipeline, "red") == [None] * 14


def test_a_folder_that_is_learned_again_follows_its_class_and_its_corrections(pipeline, tmp_path):
    def sizes():
        return {entry["name"]: entry["samples"] for entry in state(pipeline)["classes"]}

    folder = toys.write_classes(tmp_path / "data", {"red": "red", "blue": "blue"}, count=13)
    (folder / "blue" / "0.png").rename(folder / "red" / "moved.png")
    edit(pipeline, edits.rename, "red", "cherry")
    assert pipeline.learn(read_classes(folder)) == {"blue": 1, "cherry": 2}
    assert sizes() == {"blue": 12, "green": 12, "cherry": 14}
    edit(pipeline, edits.reject, "green")
    edit(pipeline, edits.undo)
    edit(pipeline, edits.undo)
    assert sizes() == {"blue": 12, "green": 12, "cherry": 12}


def test_a_taught_class_replaces_the_one_that_the_station_learned(pipeline, tmp_path):
    assert meet(pipeline, "yellow", 16) == ["object-1"]
    pipeline.learn(read_classes(toys.write_classes(tmp_path / "more", {"lemon": "yellow"})))
    assert labels_of(pipeline, "yellow").count("lemon") >= 13


def test_a_small_cluster_waits_and_a_rejected_class_is_not_learned_again(pipeline):
    assert meet(pipeline, "yellow", 5) == []
    assert meet(pipeline, "yellow", 16, views=0) == []
    assert meet(pipeline, "yellow", 0) == ["object-1"]
    with pipeline.database.editing() as link:
        edits.reject(link, "object-1")
        pipeline.knowledge = Knowledge(link)
    assert meet(pipeline, "yellow", 20) == []
    assert pipeline.recognize(scene("yellow")).objects[0].label is None


def test_a_worker_with_old_knowledge_learns_nothing(pipeline):
    old = pipeline.knowledge
    assert meet(pipeline, "yellow", 16) == ["object-1"]
    pipeline.knowledge = old
    assert meet(pipeline, "yellow", 16) == []


@BOTH
def test_the_migrations_give_the_present_schema(url):
    with open_database(url) as database, database.reading() as link:
        context = MigrationContext.configure(link, opts={"version_table": "pvc_format"})
        assert compare_metadata(context, schema.metadata) == []


def restore(url, sample, more=""):
    path = Path(url.removeprefix("sqlite:///"))
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as link:
        link.executescript((Path(__file__).parent / "data" / sample).read_text() + more)


def first_sample(url):
    """The class of the database's first sample, and the names that rules may use for it."""
    with open_database(url) as database, database.reading() as link:
        knowledge = Knowledge(link)
        first = link.scalar(sa.select(schema.samples.c.features).order_by(schema.samples.c.id))
    [(match, _)] = knowledge.match(catalogue.unpack([first]), whole=True)
    return match.name, knowledge.identity(match).names


@pytest.mark.parametrize("sample", ["format-1.sql", "format-2.sql", "format-3.sql"])
def test_a_database_of_each_format_opens_with_its_history(pvc, url, sample):
    restore(url, sample)
    before = pvc("station", "status", "--db", url, "--json").json
    assert before["robots"][0]["sensors"] == {"t": 1}
    assert pvc("station", "undo", "--db", url).out == "Undone: rename red to cherry\n"
    assert [pvc("station", verb, "--db", url).code for verb in ("undo", "redo", "redo")] == [0] * 3
    after = pvc("station", "status", "--db", url, "--json").json
    assert after | {"now": 0} == before | {"now": 0}
    assert first_sample(url) == ("blue", {"blue"})


def test_rules_follow_the_renames_and_merges_of_a_format_1_database(pvc, url):
    merge = """
        UPDATE samples SET class_id = 1; DELETE FROM classes WHERE id = 2;
        INSERT INTO changes VALUES (3, 'merge cherry into blue',
            '{"restore": {"id": 2, "name": "cherry", "state": "named"}, "move": [2, [4, 5, 6]]}');
    """
    restore(url, "format-1.sql", merge)
    assert first_sample(url) == ("blue", {"blue", "cherry", "red"})
    assert pvc("station", "undo", "--db", url).code == 0
    assert first_sample(url) == ("blue", {"blue"})


def test_databases_that_cannot_be_used_are_explained(pvc, tmp_path, data, postgres):
    newer, foreign, text = (tmp_path / name for name in ("newer.db", "foreign.db", "text.db"))
    text.write_text("no database" * 100)
    scripts = {
        newer: "CREATE TABLE pvc_format (version_num); INSERT INTO pvc_format VALUES ('99')",
        foreign: "CREATE TABLE images (a)",
    }
    for path, script in scripts.items():
        with closing(sqlite3.connect(path)) as link:
            link.executescript(script)
    causes = {
        f"sqlite:///{newer}": "upgrade pvc",
        f"sqlite:///{foreign}": "another program",
        f"sqlite:///{text}": "not a database",
        f"sqlite:///{tmp_path}/absent.db": "no such database",
        "station.db": "sqlite:///station.db",
        postgres.url("absent").replace("pvc@", "pvc:secret@"): "does not exist",
    }
    for url, cause in causes.items():
        outcome = pvc("station", "recognize", data, "--db", url)
        assert outcome.code == 2 and cause in outcome.err and "secret" not in outcome.err


def test_a_full_disk_loses_nothing(pipeline, tmp_path, seen):
    more = toys.write_classes(tmp_path / "more", {"yellow": "yellow"}, count=40)
    with pipeline.database.reading() as link:
        link.exec_driver_sql("PRAGMA max_page_count = 1")  # it cannot go below the present size
    with pytest.raises(Refusal, match="full"):
        pipeline.learn(read_classes(more))
    assert seen("red", "yellow") == ["red", None]


def test_a_backbone_may_move_but_not_change(pipeline, pvc, url, backbone, data, tmp_path):
    call = ("station", "recognize", data / "red" / "0.png", "--db", url, "--backbone")
    other = pvc(*call, toys.toy_backbone(tmp_path / "other.onnx", seed=1))
    assert other.code == 2 and "other features" in other.err
    assert pvc(*call, shutil.copy(backbone, tmp_path / "moved.onnx")).code == 0
