import numpy as np
import pytest

from tests.samples import voc_object
from yolo_jax.data.dataset import Dataset
from yolo_jax.data.images import write_jpeg
from yolo_jax.data.prepare import prepare
from yolo_jax.errors import UserError


def test_images_without_people_count_and_a_lost_annotation_is_named(tmp_path):
    for name in ("a b", "c"):
        write_jpeg(tmp_path / f"art/JPEGImages/Cubism/{name}.jpg", np.zeros((50, 100, 3), np.uint8))
    (tmp_path / "art/Annotations/Cubism").mkdir(parents=True)
    (tmp_path / "art/Annotations/person_test.txt").write_text("Cubism/a b.jpg 1\nCubism/c.jpg -1\n")
    with pytest.raises(UserError, match=r"a b\.jpg\.xml: No such file"):
        prepare([tmp_path / "art"], tmp_path / "data")
    xml = f"<annotation>{voc_object('person', (10, 5, 60, 45))}</annotation>"
    (tmp_path / "art/Annotations/Cubism/a b.jpg.xml").write_text(xml)
    prepare([tmp_path / "art"], tmp_path / "data")
    people, nobody = Dataset(tmp_path / "data").read("test").examples
    np.testing.assert_allclose(people.boxes, [[0.1, 0.1, 0.6, 0.9]])
    assert (people.id, nobody.id, len(nobody.boxes)) == ("a b", "c", 0)
