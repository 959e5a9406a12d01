"""Ways to damage an index file. Each takes a path and a random generator, and says what it did."""

import os
import struct

import h5py
import msgpack
import numpy as np
from xxhash import xxh3_64_intdigest

from kdstore.storage import Version
from kdstore.storage.manifest import SLOT_HEADER, seal

INTEGERS = [-1, 0, 1, 2, 31, 32, 33, 255, 65_535, 2**31 - 1, 2**32, 2**40, 2**63 - 1, -(2**63)]
FLOATS = [np.nan, np.inf, -np.inf, 0.0, -1.0, 0.5, 1e-320, 1e308, -1e308, 1e30, 3e9]
ANYTHING = [*INTEGERS, *FLOATS, 2**64 - 1, None, True, "", "schema", b"", b"12345678", [], {}, [[]]]
NAMES = ["euclidean", "cosine", "haversine", "periodic", "mahalanobis", "minkowski", "tanimoto"]
NAMES += ["standard", "float32", "float64", "text", "bool", "int8", "segment 0", "segment 1"]


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def mutate(record, rng):
    """Change one place in nested lists and dicts."""
    places = list(_places(record, ()))
    depth = rng.choice(sorted({len(trail) for _, _, trail in places}))
    holder, key, trail = rng.choice([place for place in places if len(place[2]) == depth])
    old, choice = holder[key], rng.random()
    if choice < 0.12:
        del holder[key]
        return f"{trail} removed"
    if choice < 0.2:
        if isinstance(holder, list):
            holder.append(old)
        else:
            holder[rng.choice([*NAMES, "deletions 9", b"key"])] = old
        return f"{trail} repeated"
    holder[key] = _like(old, rng) if choice < 0.7 else rng.choice(ANYTHING)
    return f"{trail} = {holder[key]!r:.40}"


def _places(record, trail):
    if isinstance(record, dict | list):
        for key in record if isinstance(record, dict) else range(len(record)):
            yield record, key, (*trail, key)
            yield from _places(record[key], (*trail, key))


def _like(value, rng):
    if type(value) is int:
        near = value + rng.choice([-32, -1, 1, 32])
        return min(near, 2**64 - 1) if rng.random() < 0.6 else rng.choice(INTEGERS)
    if isinstance(value, bytes):
        odd = struct.pack("<d", rng.choice(FLOATS))
        return rng.choice([value[:-8], value + odd, odd + value[8:], value[:8], bytes(len(value))])
    return rng.choice(NAMES if isinstance(value, str) else FLOATS)


def _manifest_of(version):
    return msgpack.unpackb(version.slot[SLOT_HEADER.size :])


def _reseal(version, record):
    for offset in version.file.slot_offsets:
        overwrite(version.path, offset, seal(version.generation, msgpack.packb(record)))


def replace_rows(version, key, name, data):
    """Put other bytes in an extent, with the length and the checksum to match."""
    record, region = _manifest_of(version), version.file.regions[name]
    start, length = version.blocks[key].extents[name].start, len(data) // region.row_bytes
    overwrite(version.path, region.position(start), data)
    record["blocks"][key][1][name] = [start, length, xxh3_64_intdigest(data)]
    record["used"][name] = max(record["used"][name], start + length)
    _reseal(version, record)


def _any_extent(version, rng):
    extents = [(key, name) for key in version.blocks for name in version.blocks[key].extents]
    return rng.choice([place for place in extents if version.array(*place).size])


def manifest(path, rng):
    record = _manifest_of(version := Version.open(path))
    done = [mutate(record, rng) for _ in range(rng.choice([1, 1, 2]))]
    _reseal(version, record)
    return done


def schema(path, rng):
    version = Version.open(path)
    key = "categories" if "categories" in version.blocks and rng.random() < 0.3 else "schema"
    record = [msgpack.unpackb(version.array(key, key).tobytes())]
    done = mutate(record, rng)
    replace_rows(version, key, key, b"".join(map(msgpack.packb, record)))
    return done


def values(path, rng):
    """Odd values, shuffled values or noise in one array, with a checksum to match."""
    key, name = _any_extent(version := Version.open(path), rng)
    array = version.array(key, name).flatten()
    start = rng.choice([0, rng.randrange(len(array))])
    part = array[start : start + rng.choice([1, 1, 16, len(array)])]
    if (how := rng.choice(["odd", "odd", "shuffled", "noise"])) == "odd":
        with np.errstate(all="ignore"):
            part[:] = np.array(rng.choice(FLOATS if array.dtype.kind == "f" else INTEGERS))
    elif how == "shuffled":
        part[:] = rng.sample(list(array), len(part))
    else:
        part.view(np.uint8)[:] = bytearray(rng.randbytes(part.nbytes))
    replace_rows(version, key, name, array.tobytes())
    return f"{key}, {name}[{start}:{start + len(part)}] {how}: {part[0]}"


def structure(path, rng):
    """Another attribute, or another kind of thing in place of a dataset."""
    os.mkfifo(elsewhere := path.with_name("elsewhere"))  # To open this would hang.
    with h5py.File(path, "r+") as file:
        if rng.random() < 0.15:
            value = rng.choice([0, 2, 1.0, "1", np.bytes_("1"), [1], h5py.Empty("i8"), np.int8(1)])
            file.attrs["kdstore_format"] = value
            return f"format {value!r}"
        data = file.pop(name := rng.choice(list(file)))[:]
        options = {"shape": data.shape, "dtype": data.dtype, "external": [(elsewhere, 0, 1 << 30)]}
        shorter = (slice(None),) * rng.randrange(data.ndim) + (slice(rng.choice([0, 1, -1])),)
        replacements = {
            "missing": lambda: None,
            "group": lambda: file.create_group(name),
            "link": lambda: file.update({name: h5py.ExternalLink(elsewhere, name)}),
            "alias": lambda: file.update({name: file[rng.choice(list(file))]}),
            "external": lambda: file.create_dataset(name, **options),
            "unwritten": lambda: file.create_dataset(name, (2**40, *data.shape[1:]), data.dtype),
            "retyped": lambda: file.update({name: data.view(np.uint8).astype(rng.choice("?efDS"))}),
            "reshaped": lambda: file.update({name: rng.choice([data[..., None], data.flat[0]])}),
            "shorter": lambda: file.update({name: data[shorter]}),
            "misaligned": lambda: file.update({name: data}),
        }
        if (how := rng.choice(list(replacements))) == "misaligned":
            file["spacer"] = np.zeros(4097, np.uint8)
        replacements[how]()
        file.pop("spacer", None)
    return f"{name} {how}"


def headers(path, rng):
    """Noise in HDF5's own records, after a copy to its oldest layout, which has no checksums."""
    with h5py.File(path, "r") as source, h5py.File(copy := path.with_name("old"), "w") as target:
        target.attrs.update(source.attrs)
        target.update({name: dataset[:] for name, dataset in source.items()})
    os.replace(copy, path)
    in_header = np.fromfile(path, np.uint8) != 0
    in_header[1:] |= in_header[:-1]
    for region in Version.open(path).file.regions.values():
        in_header[region.offset : region.position(region.capacity)] = False
    offset, data = int(rng.choice(np.flatnonzero(in_header))), rng.randbytes(rng.choice([1, 1, 4]))
    overwrite(path, offset, data)
    return f"{data.hex()} at {offset}"


def accident(path, rng):
    """What a disk or a copy does, with no checksum to match: a bit, a sector or the end is lost."""
    version = Version.open(path)
    key, name = _any_extent(version, rng)
    slot = rng.choice(version.file.slot_offsets)
    rows = version.file.span(name, version.blocks[key].extents[name])
    offset = rng.randrange(*rng.choice([(0, 4096), (slot, slot + len(version.slot)), rows, rows]))
    if (how := rng.choice(["bit", "bit", "bit", "zeros", "noise", "cut"])) == "bit":
        overwrite(path, offset, bytes([version.file.map[offset] ^ 1 << rng.randrange(8)]))
    elif how == "cut":
        os.truncate(path, offset)
    else:
        overwrite(path, offset, bytes(512) if how == "zeros" else rng.randbytes(512))
    return f"{how} at {offset}"


WAYS = [manifest, schema, structure, headers, accident, values, values, values]
