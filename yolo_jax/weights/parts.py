"""Taking a network's variables apart into its backbone's and its head's, and joining them."""

import hashlib
from typing import Literal

import jax
from flax.traverse_util import flatten_dict, unflatten_dict

from yolo_jax.models.yolo import Variables


def part(variables: Variables, name: Literal["backbone", "head"]) -> Variables:
    return {kind: {name: modules[name]} for kind, modules in variables.items() if name in modules}


def with_backbone(variables: Variables, backbone: Variables) -> Variables:
    return unflatten_dict(flatten_dict(variables) | flatten_dict(backbone))


def weights_digest(variables: Variables) -> str:
    """Tells weights apart where their source has kept its name."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(variables):
        digest.update(leaf.tobytes())
    return digest.hexdigest()[:16]
