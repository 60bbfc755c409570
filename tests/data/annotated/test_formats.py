"""What each format's files say."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.exports import HEIGHT, SET, WIDTH, export, prepared
from yolo_jax.data.dataset import Dataset
from yolo_jax.errors import UserError

FILES = {"voc": "{split}/{name}.xml", "coco": "{split}/c.json", "yolo": "{split}/{name}.txt"}


def write(root, format, **arguments):
    return export(root, "{split}/{name}.jpg", FILES[format], **arguments)


def span(side):
    hundredths = st.lists(st.integers(0, 100 * side), min_size=2, max_size=2, unique=True)
    return hundredths.map(lambda ends: sorted(end / 100 for end in ends))


boxes = st.tuples(span(WIDTH), span(HEIGHT)).map(lambda s: (s[0][0], s[1][0], s[0][1], s[1][1]))
names = st.text("ab0é红$=/.<&#", min_size=1, max_size=4)


@settings(max_examples=8)
@given(objects=st.lists(st.tuples(names, boxes), min_size=1, max_size=6))
def test_any_objects_come_back_from_every_format(tmp_path_factory, objects):
    folder, splits = tmp_path_factory.mktemp("any"), {"train": {"a": objects}}
    classes = list(dict(objects))
    for format in FILES:
        assert prepared(write(folder / format, format, splits=splits, classes=classes)) == splits


def test_several_hundred_objects_are_kept_and_too_many_refused(tmp_path):
    splits = {"train": {"a": [("no", (i % 90, 1, i % 90 + 2, 9)) for i in range(700)]}}
    assert prepared(write(tmp_path / "many", "yolo", splits=splits)) == splits
    splits["train"]["a"] *= 8
    with pytest.raises(UserError, match=r"a\.jpg has more objects than the limit of 5000"):
        prepared(write(tmp_path / "more", "coco", splits=splits))


@pytest.mark.parametrize(
    ("format", "file"), [("voc", "c.xml"), ("coco", "c.json"), ("yolo", "c.txt")]
)
def test_a_huge_annotation_is_refused_unread(tmp_path, format, file):
    with (write(tmp_path / "set", format) / "test" / file).open("ab") as content:
        content.truncate(2 * 10**9)  # a hole, which takes no disk
    with pytest.raises(UserError, match=f"{file}: it is above the limit"):
        prepared(tmp_path / "set")


@pytest.mark.parametrize(
    "names", ["names: [no, 007, 红 cell]", "nc: 3\nnames:\n  0: no\n  2: 红 cell\n  1: 007"]
)
def test_class_names_in_yaml_stay_text(tmp_path, names):
    root = write(tmp_path / "set", "yolo")
    (root / "data.yaml").write_text(names, "utf-8")
    (root / "classes.txt").write_text("no\ncat")
    with pytest.raises(UserError, match=r"class 1 is 'cat' in .*classes\.txt, and '007' in"):
        prepared(root)
    (root / "classes.txt").unlink()
    assert prepared(root) == SET


def test_a_polygon_gives_its_box_and_numbers_stand_for_missing_names(tmp_path, logged):
    root = write(tmp_path / "set", "yolo")
    (root / "classes.txt").unlink()
    (root / "test/c.txt").write_text("\n10.0\t0 0.5 1 0 5e-1 1\n")
    assert prepared(root)["test"] == {"c": [("10", (0, 0, WIDTH, HEIGHT))]}
    assert "numbers stand for them" in logged.text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("3 .5 .5 .1 .1", "there is no class 3"),
        ("0 50 25 10 10", "from 0 to 1"),
        ("0 .5 .5 .1 .1 .9", "from 0 to 1"),
        ("0 .5 .5 -.1 .1", "impossible box"),
        ("0 nan .5 .1 .1", "impossible box"),
        ("0 0,5 0,5 0,1 0,1", "'0,5'"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    (write(tmp_path / "set", "yolo") / "test/c.txt").write_text(line)
    with pytest.raises(UserError, match=rf"c\.txt: .*{cause}"):
        prepared(tmp_path / "set")


def edit_coco(root, change):
    content = json.loads((path := write(root, "coco") / "test/c.json").read_bytes())
    change(content)
    path.write_text(json.dumps(content))
    return root


def test_a_crowd_is_difficult(tmp_path):
    assert prepared(edit_coco(tmp_path / "set", lambda c: c["annotations"][0].update(iscrowd=1)))
    (example,) = Dataset(tmp_path / "set-data").read("test").examples
    assert example.difficult.tolist() == [True]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c["annotations"][0].update(image_id=9), "unknown image_id 9"),
        (lambda c: c["annotations"][0].update(category_id=1), "unknown category_id 1"),
        (lambda c: c["annotations"][0].update(bbox=[]), r"bbox \[\]"),
        (lambda c: c["annotations"][0].pop("bbox"), "'bbox' is missing"),
        (lambda c: c["images"].append({"id": 0}), "two images have the id 0"),
        (lambda c: c["categories"][1].update(name="a\0"), "has the name"),
        (lambda c: c["categories"][1].update(name=None), "has the name ''"),
    ],
)
def test_broken_json_is_named(tmp_path, change, cause):
    with pytest.raises(UserError, match=rf"test/c\.json: .*{cause}"):
        prepared(edit_coco(tmp_path / "set", change))


def test_a_box_that_cvat_turned_becomes_the_one_around_it(tmp_path):
    root = edit_coco(
        tmp_path / "set",
        lambda c: c["annotations"][0].update(bbox=[20, 20, 30, 10], attributes={"rotation": 90}),
    )
    assert prepared(root)["test"]["c"] == [("no", (30, 10, 40, 40))]
    path = write(tmp_path / "xml", "voc") / "test/c.xml"
    turned = "<name>rotation</name><value>45</value>"
    path.write_text(path.read_text("utf-8").replace("<name>colour</name>", turned), "utf-8")
    assert prepared(tmp_path / "xml")["test"]["c"] == [("no", (15.86, 5.86, 44.14, 34.14))]
