"""A detector's weights, from whichever kind of file or folder a user names."""

from yolo_jax.errors import UserError
from yolo_jax.files import PathLike, as_path
from yolo_jax.run_folder import model_path
from yolo_jax.weights.darknet import read_darknet
from yolo_jax.weights.model_file import TrainedModel, read_model


def read_detector(path: PathLike, cfg: PathLike | None = None) -> TrainedModel:
    file = model_path(path)
    if cfg is not None and file.suffix == ".safetensors":
        raise UserError(f"--cfg is for Darknet's .weights files; {file} describes itself")
    if cfg is None and file.suffix == ".weights":
        raise UserError(f"{file} needs the Darknet cfg that describes it: give --cfg")
    return read_model(file) if cfg is None else read_darknet(file, as_path(cfg))
