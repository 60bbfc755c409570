"""What a detection run starts from: random weights, a pretrained backbone, or a whole model."""

from collections.abc import Sequence
from functools import cached_property

from jaxtyping import Array, Key

from yolo_jax.config import Config
from yolo_jax.models.yolo import Variables, Yolo, initial_variables
from yolo_jax.weights.detectors import read_detector
from yolo_jax.weights.parts import part, weights_digest, with_backbone
from yolo_jax.weights.pretrained import read_backbone
from yolo_jax.weights.transfer import check_fit, transfer


class Start:
    """A pretrained backbone is read only when it is needed, as that may mean a download."""

    def __init__(self, config: Config, network: Yolo, classes: Sequence[str]) -> None:
        self._config, self._network, self._classes = config, network, classes
        self._source = source = (
            read_detector(config.finetune, config.cfg) if config.finetune else None
        )
        if source:
            check_fit(source, network, config.finetune)
        self.trained_on = source.trained_on if source else frozenset()
        self.pretrained = source.training.get("pretrained") if source else config.pretrained

    @cached_property
    def backbone(self) -> Variables:
        """Empty if it starts at random."""
        if self._source:
            return part(self._source.variables, "backbone")
        name = self._config.pretrained
        return read_backbone(name, self._network, self._config.cfg) if name else {}

    @cached_property
    def digest(self) -> str:
        return weights_digest(self.backbone)

    def describe(self) -> dict[str, str]:
        """The digests of what a resumed run reads again, and must find unchanged."""
        digests = {"finetune": weights_digest(self._source.variables)} if self._source else {}
        return digests | ({"backbone": self.digest} if self._config.cache_views else {})

    def variables(self, key: Key[Array, ""]) -> Variables:
        """With a feature cache, the head's alone."""
        head_only = bool(self._config.cache_views)
        fresh = initial_variables(self._network, key, head_only)
        if self._source:
            return transfer(self._source, fresh, self._network, self._classes)
        return fresh if head_only else with_backbone(fresh, self.backbone)
