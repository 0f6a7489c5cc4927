"""Both pipe models on real pictures, which have no true sizes: a row for each FOLDER of them.

    python benchmarks/pipe_real.py FOLDER... [--fov-deg F] [--model FOLDER] [--features FOLDER]

Each picture gets one defect, a tenth of its size, half way from the vanishing point to the farther
side. It is measured as it is, mirrored, and with a twentieth cut off two of its sides.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pvc.build.pipeline import build
from pvc.cli.output import print_table
from pvc.data.images import list_images, read_image
from pvc.evaluate.engines import built_model
from pvc_host.pipe.camera import Camera
from pvc_host.pipe.estimate import PoseEstimator
from pvc_host.pipe.measure import measure_regions
from pvc_host.pipe.regions import outline_region
from pvc_host.pipe.survey import FrameSetup, PosedFrame
from pvc_models.shipped import default_project

SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 20


def sized(found, camera, outline):
    frame = PosedFrame(None, FrameSetup(camera, 300, 0, 0), found)
    return measure_regions(frame, [outline_region(outline)])[0]


def agree(first, second):
    if first.flags or second.flags:
        return True
    gap = abs(first.area_mm2 - second.area_mm2)
    return gap <= min(first.area_uncertainty_mm2, second.area_uncertainty_mm2)


def pose_figures(estimator, pixels, fov_deg):
    """An unflagged size's uncertainty, and whether the two other views agree; else None."""
    height, width = pixels.shape[:2]
    camera = Camera.from_fov(width, height, fov_deg)
    found = estimator(pixels, camera)
    u, v = found.pose.vanishing_point(camera)
    outline = SQUARE * (width, height) + np.array([(u + width * (u < camera.cx)) / 2, v])
    outline = outline.clip(0, (width - 1, height - 1))
    if found.problem or (size := sized(found, camera, outline)).flags:
        return None
    flipped = estimator(pixels[:, ::-1].copy(), camera)
    mirrored = sized(flipped, camera, outline * (-1, 1) + (width - 1, 0))
    smaller = replace(camera, width=width - width // 20, height=height - height // 20)
    cut = estimator(pixels[: smaller.height, : smaller.width].copy(), smaller)
    share = size.area_uncertainty_mm2 / size.area_mm2
    return share, agree(size, mirrored), agree(size, sized(cut, smaller, outline))


def row(folder, estimator, features, fov_deg):
    paths = [path for path in list_images(folder) if not path.name.startswith("dark")]
    votes, sizes = Counter(), []
    for pixels in map(read_image, paths):
        answer = features.predict(pixels)
        votes["no vote" if answer.vote is None else answer.label] += 1
        sizes.append(pose_figures(estimator, pixels, fov_deg))
    shares, mirrored, cut = np.reshape([each for each in sizes if each], (-1, 3)).T
    median = f"{np.median(shares):.1%}" if len(shares) else "-"
    answers = ", ".join(f"{count} {label}" for label, count in votes.most_common())
    return folder.name, answers, len(paths), len(shares), median, sum(mirrored), sum(cut)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="FOLDER", nargs="+", type=Path)
    parser.add_argument("--fov-deg", type=float, default=69)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--features", type=Path, default=default_project())
    options = parser.parse_args()
    estimator = PoseEstimator.load(options.model)
    with TemporaryDirectory() as name:
        features = built_model(build(options.features, target="esp32", out=Path(name)))
        rows = [row(folder, estimator, features, options.fov_deg) for folder in options.folders]
    agreeing = "Agree mirrored", "Agree cut"
    print_table(("", "Votes", "Pictures", "Unflagged", "Uncertainty", *agreeing), rows, left=2)


if __name__ == "__main__":
    main()
