"""Make each level of nodes from the one below."""

import numpy as np

from kdstore.tree.layout import NO_ID, Array, parent_slots

PADDING = {"splits": np.inf, "axes": 0, "least_ids": NO_ID}


def summarise(name: str, nodes: Array) -> Array:
    """For each node, what its slot in the level above holds."""
    if name == "least_ids":
        return np.asarray(nodes.min(axis=1))
    if name in PADDING:
        return nodes[:, 0].copy()
    return np.stack([nodes[:, :, 0].min(axis=2), nodes[:, :, 1].max(axis=2)], axis=2)


def parents(name: str, summaries: Array) -> Array:
    """The nodes whose slots hold these summaries."""
    if name in PADDING:
        return parent_slots(summaries, PADDING[name])
    sides = parent_slots(summaries[:, :, 0], np.inf), parent_slots(summaries[:, :, 1], -np.inf)
    return np.stack(sides, axis=2)
