"""Finding annotations, their images and their splits."""

import shutil
import unicodedata
import zipfile

import pytest

from tests.exports import SET, export, prepared, write_image, xml
from yolo_jax.data.dataset import Dataset
from yolo_jax.data.prepare import prepare
from yolo_jax.errors import UserError

DOG = [("no", (1, 2, 3, 4))]
ID_LISTS = "ImageSets/Main/{split}.txt", "{name}"
LAYOUTS = {
    "devkit": ("JPEGImages/{name}.jpg", "Annotations/{name}.xml", ID_LISTS),
    "roboflow-voc": ("{split}/{name}.jpg", "{split}/{name}.xml"),
    "roboflow-coco": ("{split}/{name}.jpg", "{split}/_annotations.coco.json"),
    "roboflow-yolo": ("{split}/images/{name}.jpg", "{split}/labels/{name}.txt"),
    "ultralytics": ("images/{split}/{name}.jpg", "labels/{split}/{name}.txt"),
    "coco": ("{split}2017/{name}.jpg", "annotations/instances_{split}2017.json"),
    "cvat-coco": ("images/{name}.jpg", "annotations/instances_{split}.json"),
    "darknet": ("obj/{name}.jpg", "obj/{name}.txt", ("{split}.txt", "C:\\data\\obj\\{name}.jpg")),
    "suffix-kept": ("{split}_images/{name}.jpg", "xmls/{split}/{name}.jpg.xml"),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_same_records_even_as_windows_saves_it(tmp_path, layout):
    root = export(tmp_path / "set", *LAYOUTS[layout])
    for path in (p for p in root.rglob("*") if p.suffix in (".xml", ".txt", ".json")):
        path.write_bytes(path.read_text("utf-8").replace("\n", "\r\n").encode("utf-8-sig"))
    assert prepared(root) == SET
    # Preparing into the same folder is refused unless every record is equal.
    prepare([export(tmp_path / "clean/set", *LAYOUTS["roboflow-voc"])], tmp_path / "set-data")


@pytest.mark.parametrize("layout", ["roboflow-voc", "roboflow-yolo", "ultralytics", "coco"])
def test_namesakes_get_their_own_annotations_and_ids(tmp_path, layout):
    splits = {"train": {"1": DOG}, "test": {"1": [("007", (5, 6, 7, 8))]}}
    found = prepared(export(tmp_path / "set", *LAYOUTS[layout], splits=splits))
    assert {split: list(images.values()) for split, images in found.items()} == {
        split: list(images.values()) for split, images in splits.items()
    }
    assert len({name for images in found.values() for name in images}) == 2


def test_without_splits_a_seed_makes_them_and_says_so(tmp_path, logged):
    images = {"all": {str(number): DOG for number in range(20)}}
    first, again, other = (
        prepared(export(tmp_path / name, "pics/{name}.jpg", labels, splits=images), seed=seed)
        for name, labels, seed in [("a", "x/{name}.xml", 0), ("b", "c.json", 0), ("c", "c.json", 1)]
    )
    assert first == again != other
    assert (len(first["train"]), len(first["test"])) == (16, 4)
    assert first["train"] | first["test"] == images["all"]
    assert "seed 0 chose the test images (4)" in logged.text


def test_without_a_test_split_validation_is_scored_and_not_trained_on(tmp_path):
    splits = {name: SET[name] for name in ("train", "valid")}
    prepared(export(tmp_path / "set", *LAYOUTS["ultralytics"], splits=splits))
    dataset = Dataset(tmp_path / "set-data")
    assert (dataset.scored, set(dataset.read_training().ids)) == ("validation", set(SET["train"]))
    assert len(dataset.read_training(with_test=True)) == 4


def test_a_zip_a_link_masks_and_earlier_output_change_nothing(tmp_path):
    root = export(tmp_path / "set", *LAYOUTS["devkit"])
    write_image(root / "SegmentationClass/b.png")
    (root / "ImageSets/Segmentation").mkdir()
    (root / "ImageSets/Segmentation/train.txt").write_text("c")
    assert prepared(tmp_path / shutil.make_archive(tmp_path / "z", "zip", root)) == SET
    (root / "JPEGImages").symlink_to((root / "JPEGImages").rename(tmp_path / "linked"))
    (root / "circle").symlink_to(root)
    prepare([root], root / "data")
    assert prepared(root) == SET


def test_file_names_as_cameras_and_macs_spell_them(tmp_path):
    root = export(tmp_path / "set", "{name}.jpg", "c.json", splits={"all": {"é": DOG, "b": []}})
    (root / "é.jpg").rename(root / unicodedata.normalize("NFD", "é.JPEG"))
    assert sorted(prepared(root)["train"].values()) == [[], DOG]


def test_an_unlabelled_image_is_background_only_for_yolo_and_is_named(tmp_path):
    for layout, expected, note in [
        ("roboflow-voc", None, "without an annotation, skipped (1)"),
        ("ultralytics", [], "taken to have no objects (1)"),
    ]:
        root = export(tmp_path / layout, *LAYOUTS[layout])
        image = write_image(root / LAYOUTS[layout][0].format(split="train", name="new"))
        assert prepared(root)["train"].get("new") == expected
        (summary,) = (tmp_path / f"{layout}-data").rglob("summary-*.txt")
        assert f"{note}:\n  {image}" in summary.read_text("utf-8")


def test_two_formats_need_a_choice(tmp_path):
    for layout in ("roboflow-voc", "roboflow-coco"):
        root = export(tmp_path / "set", *LAYOUTS[layout])
    with pytest.raises(UserError, match=r"as voc \(.*xml\) and coco \(.*json\); choose with"):
        prepared(root)
    assert prepared(root, format="coco") == SET


def test_what_is_ambiguous_is_named(tmp_path):
    root = export(tmp_path / "set", *LAYOUTS["roboflow-voc"])
    write_image(root / "test/c.png")
    (root / "b.xml").write_text(xml([]))
    for number in range(30):
        (root / f"train/lost{number}.xml").write_text(xml([]))
    with pytest.raises(
        UserError, match=r"(?s)c may be .*c\.jpg or .*c\.png.*b\.jpg is ann"
    ) as error:
        prepared(root)
    assert str(error.value).count("is missing") == 30
    write_image(root / "b.jpg")
    with pytest.raises(UserError, match=r"in a split's folder, and .*set/b\.jpg is not"):
        prepared(root)


def test_annotations_beside_a_devkit_are_not_passed_over(tmp_path):
    export(tmp_path / "set/first", *LAYOUTS["devkit"])
    export(tmp_path / "set/second", *LAYOUTS["roboflow-voc"])
    with pytest.raises(UserError, match=r"second/.*xml lies outside the data set .*first"):
        prepared(tmp_path / "set")


def test_a_lone_training_list_and_label_studios_notes_leave_a_seeded_split(tmp_path):
    images = {"train": {f"{number}.png": DOG for number in range(10)}}  # 0.png.jpg
    lists = "{split}.txt", "data/obj/{name}.jpg"
    root = export(tmp_path / "set", "obj/{name}.jpg", "obj/{name}.txt", lists, splits=images)
    (root / "notes.json").write_text('{"categories": [{"id": 0, "name": "no"}]}')
    found = prepared(root)
    assert len(found["test"]) == 2 and found["train"] | found["test"] == images["train"]


def test_a_macs_zip_of_a_folder_named_like_a_split(tmp_path):
    images = {"all": {f"猫{number}": DOG for number in range(5)}}
    root = export(tmp_path / "blood test", "{name}.jpg", "c.json", splits=images)
    with zipfile.ZipFile(packed := tmp_path / "set.zip", "w") as archive:
        for file in root.iterdir():
            archive.write(file, f"blood test/{file.name}".replace("猫", "@@@"))
    packed.write_bytes(packed.read_bytes().replace(b"@@@", "猫".encode()))
    assert prepared(packed) == prepared(root)


def test_data_yaml_names_the_splits_of_numbered_frames(tmp_path):
    days = {"1": {"1": DOG, "2": []}, "2": {"1": [], "2": DOG}}
    patterns = "images/day{split}/{name}.jpg", "labels/day{split}/{name}.txt"
    root = export(tmp_path / "set", *patterns, splits=days)
    (root / "data.yaml").write_text("train: [images/day1]\nval: images/day2/\nnames: [no]")
    train, valid = {"day1/1": DOG, "day1/2": []}, {"day2/1": [], "day2/2": DOG}
    assert prepared(root) == {"train": train, "valid": valid}


def test_a_label_does_not_go_to_a_namesake_in_another_split(tmp_path):
    root = export(tmp_path / "set", *LAYOUTS["ultralytics"])
    (root / "labels/train/a 1.txt").rename(root / "labels/valid/a 1.txt")
    with pytest.raises(UserError, match=r"valid/a 1\.txt: its image a 1 is missing"):
        prepared(root)
