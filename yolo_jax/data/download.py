"""TFDS's own download of PASCAL VOC. Only this needs TensorFlow."""

from collections.abc import Sequence
from pathlib import Path

import tensorflow_datasets as tfds
from tensorflow_datasets.core.download.download_manager import NonMatchingChecksumError

from yolo_jax.data.store import INFO, find_stored
from yolo_jax.errors import UserError, require_extra
from yolo_jax.files import cache_folder, move_files


def download_voc(root: Path, years: Sequence[int]) -> None:
    """Tars in `root`/downloads/manual are used in place of the network."""
    require_extra("tensorflow", "download", "with no source given, TFDS's download of VOC")
    for stored in find_stored(root / "voc"):
        if not stored.is_array_record:
            raise UserError(
                f"{stored.directory} is a TFRecord copy; convert it with "
                f"`yolo-jax prepare {root} --out NEW_FOLDER`"
            )
    manual = root / "downloads" / "manual"
    manual.mkdir(parents=True, exist_ok=True)
    config = tfds.download.DownloadConfig(manual_dir=manual, try_download_gcs=False)
    for year in years:
        builder = tfds.builder(f"voc/{year}", data_dir=root, file_format="array_record")
        try:
            builder.download_and_prepare(download_config=config)
        except (OSError, tfds.download.DownloadError, NonMatchingChecksumError) as error:
            tars = " and ".join(builder.builder_config.filenames.values())
            raise UserError(
                f"TFDS could not get voc/{year}: {error}\nIts mirrors are often down. Put {tars} "
                f"in {manual} and run this again, or give prepare the tars that you have."
            ) from error


def download_voc_to_bucket(root: Path, years: Sequence[int]) -> None:
    """By way of a local folder, since TFDS finishes a data set by renaming its folder."""
    there, local = {stored.name for stored in find_stored(root)}, cache_folder() / "download"
    for year in years:
        if f"voc/{year}" not in there:
            download_voc(local, [year])
            (stored,) = find_stored(local / "voc" / str(year))
            move_files(stored.directory, root / stored.name / stored.directory.name, last=INFO)
