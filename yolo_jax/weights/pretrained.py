"""A backbone's first weights, from wherever `pretrained` points."""

from pathlib import Path

from yolo_jax.config import ModelConfig
from yolo_jax.errors import UserError
from yolo_jax.files import as_path, local_copy
from yolo_jax.models.yolo import Variables, Yolo
from yolo_jax.run_folder import model_path
from yolo_jax.weights.darknet import read_darknet_backbone
from yolo_jax.weights.hub import Unavailable, read_published
from yolo_jax.weights.model_file import is_model_file, read_any_model
from yolo_jax.weights.parts import part
from yolo_jax.weights.rows import BACKBONE, adopt, to_rows


def read_backbone(source: str, model: Yolo, cfg: str | None = None) -> Variables:
    """From a run or its model file, a Darknet file, or a published model's name or file."""
    path, config = as_path(source), model.config
    path = model_path(path) if path.is_dir() else path
    if cfg and path.suffix == ".safetensors":
        raise UserError(f"--cfg is for Darknet's .weights files, not for {path}")
    if is_model_file(path):
        return _from_model_file(path, config)
    if config.is_published and not (cfg or path.suffix == ".weights"):
        try:
            return read_published(str(local_copy(path)) if path.exists() else source, model)
        except Unavailable as error:
            others = "a downloaded .safetensors file, a run folder, or None"
            raise UserError(f"{error}\n--pretrained also takes {others}.") from error
    if config.is_published or config.backbone_table is None:
        raise UserError(f"Darknet's weights cannot start a {config.backbone} backbone")
    if not path.exists() or path.suffix == ".safetensors":
        raise UserError(
            f"{source} is neither a run, a model file nor a Darknet .weights file, which are "
            f"what can start the {config.backbone} backbone; --pretrained None starts at random"
        )
    return read_darknet_backbone(path, as_path(cfg) if cfg else None, config.backbone_table)


def _from_model_file(path: Path, config: ModelConfig) -> Variables:
    theirs, _, variables, *_ = read_any_model(path)
    table, wanted = theirs.backbone_table, config.backbone_table
    if table is not None and wanted is not None:
        return adopt(to_rows(variables, table, BACKBONE), table, wanted, path)
    if theirs.backbone != config.backbone:
        raise UserError(f"{path} has a {theirs.backbone} backbone, not {config.backbone}")
    return part(variables, "backbone")
