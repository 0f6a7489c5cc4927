"""Frames a second through Mosquitto and PostgreSQL, beside the bare pipeline in a loop.

Usage: station_fleet.py [BACKBONE]. Set PVC_CORPUS. Each worker has one thread. CPU time is that
of the workers, the broker and the database; it is the steadier figure on a busy machine.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from pvc.cli.output import print_table
from pvc_host.robot.client import Robot
from pvc_host.robot.protocol import encode_jpeg
from pvc_host.station import pictures
from pvc_host.station.recognition import open_pipeline
from support import servers
from support.objects import compose, masked_objects

ROBOTS = [f"r{number}" for number in range(100)]
HEADER = ["Run", "Answered", "Frames/s", "Of bare", "CPU ms", "Of bare", "Age, median s", "95% s"]


def cpu_seconds(processes):
    total = 0
    for process in (psutil.Process(started.pid) for started in processes):
        for member in (process, *process.children()):
            with suppress(psutil.NoSuchProcess):
                total += sum(member.cpu_times()[:4])
    return total


def bare(pipeline, images):
    """Wall and CPU seconds for each frame."""
    start = np.array([time.perf_counter(), time.thread_time()])
    for image in images:
        pipeline.recognize(pictures.decode(image))
    return (np.array([time.perf_counter(), time.thread_time()]) - start) / len(images)


def drive(robot, images):
    """The age of each answer that came in time."""
    ages = []
    for image in images:
        start = time.perf_counter()
        if action := robot.send(image).result().action:
            assert action.name == robot.id, "an answer reached the wrong robot"
            ages.append(time.perf_counter() - start)
    return ages


def fleet(pipeline, images, processes, settings, max_age):
    """Five rounds, each beside a part of the bare loop, so that both meet the same load."""
    spent, baseline, ages, sent = np.zeros(2), [], [], 0
    with ExitStack() as stack, ThreadPoolExecutor(len(settings)) as pool:
        robots = [stack.enter_context(Robot(own, max_age=max_age)) for own in settings]
        each = max(1, len(images) // 5 // len(robots))
        for part in np.array_split(np.array(images, object), 5):
            baseline.append(bare(pipeline, part[::4]))
            shares = [np.roll(part, -place * each)[:each] for place in range(len(robots))]
            spent -= time.perf_counter(), cpu_seconds(processes)
            ages += [age for own in pool.map(drive, robots, shares) for age in own]
            spent += time.perf_counter(), cpu_seconds(processes)
            sent += each * len(robots)
    (wall, cpu), shares = spent / len(ages), np.mean(baseline, axis=0) * len(ages) / spent
    rates = [f"{1 / wall:.1f}", f"{shares[0]:.0%}", f"{1000 * cpu:.0f}", f"{shares[1]:.0%}"]
    return [f"{len(ages)} of {sent}", *rates, *(f"{a:.2f}" for a in np.quantile(ages, [0.5, 0.95]))]


def main(backbone=None):
    kinds = list(masked_objects(Path(os.environ["PVC_CORPUS"])).items())
    views, random = [view for _, own in kinds for view in own], np.random.default_rng(0)
    images = [encode_jpeg(compose([views[i]], random)[0]) for i in random.choice(len(views), 400)]
    with ExitStack() as stack:
        data, folder = (stack.enter_context(servers.open_folder()) for _ in range(2))
        postgres = stack.enter_context(servers.Postgres(data, durable=True))
        url, rules = postgres.new_database(), folder / "rules.toml"
        pipeline = stack.enter_context(open_pipeline(url, backbone=backbone, threads=1))
        pipeline.learn({kind: [image for image, _ in own[::3]] for kind, own in kinds[:5]})
        broker = stack.enter_context(servers.Mosquitto(folder, pipeline.database, ROBOTS))
        rules.write_text("".join(f'[[rule]]\nrobot = "{n}"\naction = "{n}"\n' for n in ROBOTS))
        options = ("--db", url, "--broker", broker.worker_file, "--no-page", "--rules", rules)
        processes, rows = [postgres.process, broker.process], []
        for workers, runs in ((1, [(4, 60)]), (2, [(4, 60), (100, 120), (100, 3)])):
            processes.append(stack.enter_context(servers.station_process(*options)))
            for robots, max_age in runs:
                row = fleet(pipeline, images, processes, broker.robots[:robots], max_age)
                rows.append([f"{workers} workers, {robots} robots, {max_age} s to live", *row])
    print_table(HEADER, rows)
    print(f"Load: {psutil.getloadavg()[1]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main(*sys.argv[1:])
