import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from pvc.data.annotations.boxes import read_boxes
from pvc.data.annotations.masks import UNSCORED, read_masks
from pvc.data.annotations.parts import for_scoring, for_training
from pvc.data.annotations.values import read_values
from pvc.data.images import read_image
from pvc.errors import Refusal
from support.annotated import COLOURS, HEIGHT, WIDTH, coco, put, scenes, voc, write_voc, yolo

SCENES = dict(zip(("train", "valid"), scenes(2), strict=True))
NAMES = "red\nblue\n"


def _roboflow_voc(part, objects):
    return f"{part}/a.rf.1.png", {f"{part}/a.rf.1.xml": voc("a.rf.1.png", objects)}


def _roboflow_yolo(part, objects):
    description = "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['red', 'blue']\n"
    files = {"data.yaml": description, "README.roboflow.txt": "Blocks - v1\n"}
    return f"{part}/images/a.png", files | {f"{part}/labels/a.txt": yolo(objects)}


def _roboflow_coco(part, objects):
    document = coco({"a.png": objects}, ("blocks", *COLOURS))
    return f"{part}/a.png", {f"{part}/_annotations.coco.json": document}


def _cvat_voc(part, objects):
    return f"JPEGImages/{part[0]}/a.png", {
        f"Annotations/{part[0]}/a.xml": voc(f"{part[0]}/a.png", objects),
        f"ImageSets/Main/{part.title()}.txt": f"{part[0]}/a\n",
        "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\nred:::\nblue:::\n",
    }


def _cvat_yolo(part, objects):
    image = f"obj_{part}_data/a.png"
    files = {"obj.names": NAMES, f"{part}.txt": f"data/{image}\n"}
    return image, files | {f"obj_{part}_data/a.txt": yolo(objects)}


def _cvat_coco(part, objects):
    return f"images/{part}/a.png", {f"annotations/instances_{part}.json": coco({"a.png": objects})}


def _label_studio_voc(part, objects):
    name = f"3f2a-{part} 1"
    return f"images/{name}.png", {f"Annotations/{name}.xml": voc(f"{name}.png", objects)}


def _label_studio_yolo(part, objects):
    files = {"classes.txt": NAMES, "notes.json": '{"categories": []}'}
    return f"images/{part} 1.png", files | {f"labels/{part}%201.txt": yolo(objects)}


def _label_studio_coco(part, objects):
    everything = {f"C:\\upload\\1\\{name}.png": boxes for name, (_, boxes) in SCENES.items()}
    return f"images/{part}.png", {"result.json": coco(everything)}


def export(tool, folder):
    for part, (pixels, objects) in SCENES.items():
        image, files = tool(part, objects)
        for name, content in {image: pixels, **files}.items():
            put(folder / name, content)
    return folder


def objects_of(image):
    return [(shape.label, *shape.corners.ravel().round(6)) for shape in image.shapes]


WITH_PARTS = [_roboflow_voc, _roboflow_yolo, _roboflow_coco, _cvat_voc, _cvat_yolo, _cvat_coco]


@pytest.mark.parametrize(
    "tool", [*WITH_PARTS, _label_studio_voc, _label_studio_yolo, _label_studio_coco]
)
def test_every_export_gives_the_same_boxes(tool, tmp_path):
    boxes = read_boxes(export(tool, tmp_path))
    assert set(boxes.labels) == set(COLOURS) and not boxes.notes
    for image, (pixels, objects) in zip(boxes.images, SCENES.values(), strict=True):
        assert (read_image(image.path) == pixels).all() and objects_of(image) == objects
    held_out = boxes.images[1:] if tool in WITH_PARTS else []
    assert for_training(boxes.images)[1] == held_out
    assert for_scoring(boxes.images)[0] == (held_out or boxes.images)


@pytest.mark.parametrize(
    ("tool", "place"),
    [
        (_roboflow_yolo, "valid"),
        (_roboflow_yolo, "valid/images"),
        (_roboflow_yolo, "data.yaml"),
        (_cvat_coco, "images/valid"),
        (_cvat_coco, "annotations/instances_valid.json"),
    ],
)
def test_one_part_of_a_set_can_be_given(tool, place, tmp_path, monkeypatch):
    monkeypatch.chdir(export(tool, tmp_path))
    (image,), _ = for_scoring(read_boxes(type(tmp_path)(place)).images)
    assert objects_of(image) == SCENES["valid"][1]


def _turned(folder, name, orientation, as_stored):
    """A photograph with an EXIF rotation, labelled upright or as its pixels are stored."""
    pixels, _ = SCENES["train"]
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(path := folder / f"{name}.png", exif=exif)
    seen = pixels if as_stored else np.asarray(ImageOps.exif_transpose(Image.open(path)))
    rows, columns = np.nonzero((seen == COLOURS["red"]).all(axis=2))
    box = "red", columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    put(folder / f"{name}.xml", voc(path.name, [box], seen.shape[1::-1]))


@pytest.mark.parametrize("as_stored", [False, True])
def test_a_rotation_never_moves_a_box_off_its_object(as_stored, tmp_path):
    for orientation in range(1, 9):
        _turned(tmp_path, orientation, orientation, as_stored)
    for image in read_boxes(tmp_path).images:
        is_red = (read_image(image.path) == COLOURS["red"]).all(axis=2)
        left, top, right, bottom = image.corners[0].round().astype(int)
        assert is_red[top:bottom, left:right].all()
        assert is_red.sum() == (right - left) * (bottom - top)


def test_all_faults_are_named_together(tmp_path):
    write_voc(tmp_path, 5)
    (tmp_path / "0.png").unlink()
    put(tmp_path / "1.xml", voc("1.png", [("red", 90, 10, 300, 40)]))
    put(tmp_path / "2.xml", voc("2.png", [("rde", 1, 1, 9, 9)]))
    put(tmp_path / "3.xml", voc("3.png", [("red", 1, 1, 9, 9)], (50, 50)))
    put(tmp_path / "4.xml", "<annotation>")
    put(tmp_path / "labelmap.txt", NAMES)
    with pytest.raises(Refusal) as refusal:
        read_boxes(tmp_path)
    causes = "no image '0.png'", "lies outside 1.png", "no class 'rde'", "of 50x50", "not valid XML"
    for number, cause in enumerate(causes):
        (line,) = (line for line in str(refusal.value).splitlines() if f"{number}.xml" in line)
        assert cause in line


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "2 .5 .5 .1 .1", "a.txt:1: there is no class 2"),
        ("a.txt", "\n0 40 30 10 10", "a.txt:2: .* from 0 to 1"),
        ("a.txt", "0 .5 .5 nan .1", "'nan' stands where a number should"),
        ("a.txt", "0 .5 .5 .1", "give `class x y width height`"),
        ("b.txt", "0 .5 .5 .1 .1", "there is no image 'b'"),
        ("a.json", coco({"b.png": []}), "there is no image 'b.png'"),
        ("a.json", '{"images": [{"id": 1}], "annotations": []}', "images.0.file_name"),
    ],
)
def test_a_bad_annotation_is_refused_with_its_place(name, text, cause, tmp_path):
    put(tmp_path / "a.png", SCENES["train"][0])
    put(tmp_path / "classes.txt", NAMES)
    put(tmp_path / name, text)
    with pytest.raises(Refusal, match=cause):
        read_boxes(tmp_path)


def test_small_flaws_are_mended_and_counted(tmp_path):
    write_voc(tmp_path, 3)
    flawed = [("red", 5, 5, 5, 5), ("Red", "30,5", 20, 10, 4), ("red", 70, 0, WIDTH + 8, 9)]
    put(tmp_path / "0.xml", voc("renamed.jpg", flawed))
    put(tmp_path / "1.xml", voc("1.png", [("blue", 8, 8, 40, 20)], (2 * WIDTH, 2 * HEIGHT)))
    (tmp_path / "2.xml").unlink()
    boxes = read_boxes(tmp_path)
    assert [objects_of(image) for image in boxes.images] == [
        [("red", 10, 4, 30.5, 20), ("red", 70, 0, WIDTH, 9)],
        [("blue", 4, 4, 20, 10)],
    ]
    assert len(boxes.notes) == 4 and "no area, which are skipped: 1 " in boxes.notes[1]


@pytest.mark.parametrize(
    "text",
    [
        "file,Steering,speed,remark\na.png,-1.5,2,lap 1\nb.png,0.25,3\n",
        "Drive 4\n\nFile;Steering;speed;\nC:\\run\\A.PNG;-1,5;2;\n;;;\nb;0,25;3;\n",
        ",filename,Steering,speed\n0,images/a.png,\N{MINUS SIGN}1.5,2.0\n1,images/b.png,2.5e-1,3\n",
    ],
)
def test_values_are_read_as_people_save_them(text, tmp_path):
    for name in "ab":
        put(tmp_path / f"images/{name}.png", SCENES["train"][0])
    put(tmp_path / "values.csv", text)
    values = read_values(tmp_path)
    assert values.names == ("Steering", "speed")
    assert [(i.path.stem, *i.values) for i in values.images] == [("a", -1.5, 2), ("b", 0.25, 3)]
    assert read_values(tmp_path, ("speed", "steering")).images[0].values == (2, -1.5)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.png;1,250", "csv:2: x is '1,250'"),
        ("a.png;\na.png;1", "csv:2: x is empty"),
        ("a.png;1e999", "plain number"),
        ("a.png;left", "no column holds numbers"),
        ("a.png;1\na.png;2", "csv:3: an earlier row"),
        ("b.png;1", "no image 'b.png'"),
    ],
)
def test_a_bad_value_is_refused_with_its_line(rows, cause, tmp_path):
    put(tmp_path / "a.png", SCENES["train"][0])
    put(tmp_path / "values.csv", f"file;x\n{rows}\n")
    with pytest.raises(Refusal, match=cause):
        read_values(tmp_path)


MASK = np.zeros((HEIGHT, WIDTH), np.uint8)
MASK[10:21, 30:51] = 2
POLYGON = json.loads(coco({"a.png": [("blue", 30, 10, 50, 20)]}))
POLYGON["annotations"][0]["segmentation"] = [[30, 10, 50, 10, 50, 20, 30, 20]]


@pytest.mark.parametrize(
    "files",
    [
        {"masks/a.png": MASK},
        {"a_mask.png": MASK // 2, "_classes.csv": "Pixel Value, Class\n0, background\n1, blue\n"},
        {
            "SegmentationClass/a.png": MASK[..., None] * np.uint8([1, 2, 100]),
            "SegmentationObject/a.png": MASK * 9,
            "labelmap.txt": "background:0,0,0::\nblue:2,4,200::\n",
        },
        {"result.json": json.dumps(POLYGON)},
    ],
)
def test_every_export_gives_the_same_mask(files, tmp_path):
    for name, content in {"a.png": SCENES["train"][0], **files}.items():
        put(tmp_path / name, content)
    (image,), _ = read_masks(tmp_path, 3, lambda names: {"red": 1, "blue": 2})
    assert (image.mask() == MASK).all()


def test_white_is_the_object_of_two_classes_and_void_among_more(tmp_path):
    put(tmp_path / "images/a.png", SCENES["train"][0])
    put(tmp_path / "masks/a.png", MASK // 2 * 255)
    for classes, white in ((2, 1), (3, UNSCORED)):
        (image,), _ = read_masks(tmp_path, classes, dict)
        assert (image.mask() == np.where(MASK, white, 0)).all()
