"""A second reader of the format, which follows docs/format.md and imports nothing of kdstore."""

import heapq

import h5py
import msgpack
import numpy as np


class Reader:
    def __init__(self, file: h5py.File):
        assert file.attrs["kdstore_format"] == 1
        self.file = file
        slot = max(file["manifest"][:], key=lambda slot: slot[:24].view("<u8")[1])
        _, self.generation, length = slot[:24].view("<u8").tolist()
        self.manifest = msgpack.unpackb(slot[24 : 24 + length].tobytes())
        self.blocks = self.manifest["blocks"]
        self.schema = self.record("schema")
        words = self.record("categories") if self.schema["nominal"] else []
        self.categories = dict(zip(self.schema["nominal"], words, strict=True))
        self.segments = [Segment(self, key) for key in self.blocks if key.startswith("segment ")]

    def arrays(self, key):
        extents = self.blocks[key][1].items()
        return {name: self.file[name][start : start + rows] for name, (start, rows, _) in extents}

    def record(self, key):
        return msgpack.unpackb(self.arrays(key)[key].tobytes())

    def transformed(self, points):
        """The points that the tree divides, or None if those are the given ones."""
        space = self.schema["space"]
        name, parameters, points = space["name"], space["parameters"], points.astype(float)
        scaled = (points - space["offsets"]) * space["weights"] if space["scale"] else points
        if name == "tanimoto" and space["scale"]:
            return scaled
        if name in ("cosine", "correlation"):
            centred = scaled - (name == "correlation") * scaled.mean(axis=1, keepdims=True)
            return centred / np.linalg.norm(centred, axis=1, keepdims=True)
        if name == "mahalanobis":
            centre, matrix = (np.frombuffer(parameters[key], "<f8") for key in ("centre", "matrix"))
            return (points - centre) @ matrix.reshape(len(centre), -1).T
        if name == "haversine":
            lat, lon = np.radians(points.T)
            return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], 1)
        if name == "periodic":
            return np.where(np.isinf(parameters["box"]), points, points % parameters["box"])
        return None

    def nearest(self, query, k, transformed=False):
        """The ids of the k nearest by Euclidean distance, found best first through the boxes."""
        names = ("embedded", "embedded_boxes") if transformed else ("points", "boxes")
        queue = [(0.0, -1, at, len(each.levels) - 2, 0) for at, each in enumerate(self.segments)]
        found = []
        while queue and len(found) < k:
            _, id, at, level, child = heapq.heappop(queue)
            segment = self.segments[at]
            leaves, boxes = (segment.arrays[name] for name in names)
            if level == -2:
                found.append(id)
            elif level == -1:
                squares = ((leaves[child].T - query) ** 2).sum(axis=1)
                for row in range(32 * child, min(32 * child + 32, segment.count)):
                    if not segment.deleted[row]:
                        heapq.heappush(queue, (squares[row % 32], segment.ids[row], at, -2, row))
            else:
                node = segment.levels[level] + child
                for slot, least_id in enumerate(segment.arrays["least_ids"][node]):
                    low, high = boxes[node, :, :, slot].T
                    if (low <= high).all():
                        square = ((np.clip(query, low, high) - query) ** 2).sum()
                        heapq.heappush(queue, (square, least_id, at, level - 1, 16 * child + slot))
        return found


class Segment:
    def __init__(self, reader, key):
        self.meta, self.arrays = reader.blocks[key][0], reader.arrays(key)
        self.count = count = self.meta["count"]
        self.ids = self.arrays["ids"].ravel()[:count]
        self.levels, nodes = [0], -(-count // 32)  # Where each level starts, and the last ends.
        while len(self.levels) == 1 or nodes > 1:
            nodes = -(-nodes // 16)
            self.levels.append(self.levels[-1] + nodes)
        self.deleted = np.zeros(count, bool)
        for run, (meta, _) in reader.blocks.items():
            if meta.get("segment") == key:
                [(name, values)] = reader.arrays(run).items()
                if name == "deleted_bits":
                    values = np.flatnonzero(values[:, None] >> np.arange(32) & 1)
                assert len(values) == meta["count"] and not self.deleted[values].any()
                self.deleted[values] = True

    def points(self, name="points"):
        return np.concatenate([leaf.T for leaf in self.arrays[name]])[: self.count]

    def column(self, number, kind):
        """The value of each rank, or None where it is missing."""
        first, flags, first_entry, entries, first_byte, size = self.arrays["column_layout"][number]
        values = self.arrays["text_codes" if kind == "text" else f"values_{kind}"][first:]
        present = [1] * self.count if flags == -1 else self.arrays["present"][flags:][: self.count]
        if kind != "text":
            return [values[rank].item() if flag else None for rank, flag in enumerate(present)]
        ends = [0, *self.arrays["text_ends"][first_entry:][:entries]]
        text = self.arrays["text_bytes"][first_byte:][:size].tobytes()
        words = [text[ends[code] : ends[code + 1]].decode() for code in range(entries)]
        return [words[values[rank]] if flag else None for rank, flag in enumerate(present)]
