"""The station's own work, apart from the backbone, with ten times the classes, robots or pixels."""

import tempfile
import time
import tracemalloc

import numpy as np

from pvc.cli.output import print_table
from pvc_host.robot.protocol import Action, Header, StationAnswer
from pvc_host.station import learner, pictures
from pvc_host.station.duplicates import sketch
from pvc_host.station.knowledge import Knowledge
from pvc_host.station.segment import segment
from pvc_host.station.store import catalogue, edits
from pvc_host.station.store.catalogue import Sample
from pvc_host.station.store.database import open_database
from pvc_host.station.store.frame_log import Retention, expire, store_frame
from pvc_host.station.store.overview import overview

RANDOM = np.random.default_rng(0)


def noise():
    return RANDOM.integers(0, 255, (64, 64, 3), np.uint8)


PICTURE = pictures.thumbnail(noise())


def samples(count):
    """Views of one invented object."""
    rows = RANDOM.normal(size=768) + RANDOM.normal(0, 0.5, (count, 768))
    rows = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)
    return [Sample(row, PICTURE, sketch=sketch(noise(), (9, 9, 30, 30))) for row in rows]


def timed(work):
    start = time.process_time()
    work()
    return f"{1000 * (time.process_time() - start):.1f}"


def measure(link, classes, robots, side):
    edits.learn(link, {f"class {number}": samples(25) for number in range(classes)})
    for sample in (view for _ in range(2 * robots) for view in samples(5)):
        catalogue.add_sample(link, sample)

    def store(sequence):
        key = {"session": "s", "sequence": sequence}
        answer = StationAnswer(status="ok", action=Action(name="go"), **key)
        store_frame(link, f"r{sequence % robots}", Header(**key), answer, PICTURE, [])

    for sequence in range(100 * robots):
        store(sequence)
    tracemalloc.start()
    knowledge = Knowledge(link).prepared()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    one, frame = samples(1)[0].features[None], np.full((side * 3 // 4, side, 3), 150, np.uint8)
    frame[side // 4 : side // 2, side // 4 : side // 2] = 20
    segment(frame)  # OpenCV builds its colour tables at the first call
    return {
        "Load and fit, ms": timed(lambda: Knowledge(link).prepared()),
        "Load and fit, peak MB": f"{peak / 1e6:.0f}",
        "Match 100 objects, ms": timed(lambda: [knowledge.match(one) for _ in range(100)]),
        "Store 100 frames, ms": timed(lambda: [store(10**6 + n) for n in range(100)]),
        "Cluster the unknown, ms": timed(lambda: learner.cluster_unknown(link, knowledge)),
        "Expire, ms": timed(lambda: expire(link, Retention(100_000), time.time())),
        "The page's state, ms": timed(lambda: overview(link)),
        "Segment a frame, ms": timed(lambda: segment(frame)),
    }


def main():
    sizes, columns = [(12, 4, 320), (120, 40, 1000), (500, 100, 3200)], []
    for size in sizes:
        with (
            tempfile.TemporaryDirectory() as folder,
            open_database(f"sqlite:///{folder}/station.db") as database,
            database.editing() as link,
        ):
            columns.append(measure(link, *size))
    titles = ["{} classes, {} robots, {} px".format(*size) for size in sizes]
    print_table(["CPU time", *titles], [[row, *(c[row] for c in columns)] for row in columns[0]])


if __name__ == "__main__":
    main()
