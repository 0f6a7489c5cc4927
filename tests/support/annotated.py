"""Pictures of coloured blocks, with their boxes as each labelling tool exports them."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 96, 64
COLOURS = {"red": (230, 30, 30), "blue": (30, 30, 230)}


def scenes(count, seed=0):
    """Pairs of pixels and their objects, each a label with its left, top, right and bottom."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        floor = Image.fromarray(random.integers(90, 170, (4, 6), np.uint8)).resize((WIDTH, HEIGHT))
        pixels, objects = np.array(floor.convert("RGB")), []
        for start, label in zip(random.permutation([2, 50]), COLOURS, strict=True):
            left, top = int(start + random.integers(14)), int(random.integers(2, 30))
            right, bottom = left + int(random.integers(18, 30)), top + int(random.integers(18, 30))
            pixels[top:bottom, left:right] = COLOURS[label]
            objects.append((label, left, top, right, bottom))
        yield pixels, objects


def put(path: Path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    else:
        Image.fromarray(content).save(path)
    return path


def voc(name, objects, size=(WIDTH, HEIGHT)):
    boxes = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
        for label, left, top, right, bottom in objects
    )
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>{name}</filename>{sides}{boxes}</annotation>"


def yolo(objects):
    return "".join(
        f"{list(COLOURS).index(label)} {(left + right) / 2 / WIDTH} {(top + bottom) / 2 / HEIGHT} "
        f"{(right - left) / WIDTH} {(bottom - top) / HEIGHT}\n"
        for label, left, top, right, bottom in objects
    )


def coco(objects_by_name, categories=tuple(COLOURS)):
    images = [
        {"id": number, "file_name": name, "width": WIDTH, "height": HEIGHT}
        for number, name in enumerate(objects_by_name)
    ]
    boxes = [
        {"image_id": number, "category_id": categories.index(label), "bbox": [x, y, r - x, b - y]}
        for number, objects in enumerate(objects_by_name.values())
        for label, x, y, r, b in objects
    ]
    classes = [{"id": number, "name": name} for number, name in enumerate(categories)]
    return json.dumps({"images": images, "annotations": boxes, "categories": classes})


def write_voc(folder, count, seed=0):
    for number, (pixels, objects) in enumerate(scenes(count, seed)):
        put(folder / f"{number}.png", pixels)
        put(folder / f"{number}.xml", voc(f"{number}.png", objects))
    return folder
