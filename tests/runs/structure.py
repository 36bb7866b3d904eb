"""A checkpoint without its weights: plain data, from which one with seeded weights is built again."""

import json
import zlib

import numpy as np
import torch

_NOT_LEARNT = {"mean", "std", "learnt", "favour", "class_weights", "offsets", "step", "num_batches_tracked"}


def structure_of(value, name=""):
    if isinstance(value, torch.Tensor):
        dtype = str(value.dtype).removeprefix("torch.")
        if name.rpartition(".")[2] in _NOT_LEARNT or not value.is_floating_point():
            return {"$values": [dtype, value.tolist()]}
        return {"$shape": [dtype, *value.shape]}
    if isinstance(value, dict):
        return {str(key): structure_of(each, str(key)) for key, each in value.items()}
    return [structure_of(each) for each in value] if isinstance(value, list | tuple) else value


def rebuilt(value, name=""):
    if isinstance(value, list):
        return [rebuilt(each, name) for each in value]
    if not isinstance(value, dict):
        return value
    if "$values" in value:
        dtype, values = value["$values"]
        return torch.tensor(values, dtype=getattr(torch, dtype))
    if "$shape" not in value:
        return {int(key) if key.isdigit() else key: rebuilt(v, f"{name}.{key}") for key, v in value.items()}
    dtype, *shape = value["$shape"]
    draws = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if len(shape) > 1 and name.endswith("weight"):
        weights = draws * np.sqrt(2 / np.prod(shape[1:]))
    else:  # scales and variances must be positive
        weights = 0.1 * draws + name.endswith(("weight", "running_var", "exp_avg_sq"))
    tensor = torch.tensor(weights, dtype=getattr(torch, dtype))
    return tensor.contiguous(memory_format=torch.channels_last) if len(shape) == 4 else tensor


def strip_checkpoints(folder):
    for path in list(folder.rglob("*.ckpt")):
        structure = structure_of(torch.load(path, weights_only=True))
        path.with_suffix(".json").write_text(json.dumps(structure, separators=(",", ":")) + "\n")
        path.unlink()


def rebuild_checkpoints(folder):
    for path in [*folder.rglob("best.json"), *folder.rglob("last.json")]:
        torch.save(rebuilt(json.loads(path.read_text())), path.with_suffix(".ckpt"))
        path.unlink()
