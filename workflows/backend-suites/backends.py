"""Runs a model, which is a list of layers `x * scale + bias`, in the arithmetic of several backends."""

import os
import struct
from collections.abc import Callable

Model = list[tuple[float, float]]
Rounding = Callable[[float], float]


def packed_as(code: str) -> Rounding:
    return lambda value: struct.unpack(code, struct.pack(code, value))[0]


def fixed_point(value: float) -> float:
    return round(value * 65536) / 65536


ROUNDINGS: dict[str, Rounding] = {"float64": float, "float32": packed_as("f"), "fixed": fixed_point, "npu": fixed_point}


def plan_memory(model: Model, lanes: int) -> None:
    """The NPU keeps every result in its arena. Like a vendor's compiler, this lists all operators if they do not fit."""
    needed, arena = 4 * len(model) * lanes, 1024 * int(os.environ.get("ARENA_KIB", "2048"))
    if needed > arena:
        for layer, (scale, bias) in enumerate(model):
            print("\n".join(f"operator {layer}.{lane}: muladd {scale} {bias}" for lane in range(lanes)))
        raise MemoryError(f"the model needs {needed} bytes, but the arena has {arena}")


def run(backend: str, model: Model, values: list[float]) -> list[float]:
    if backend == "npu":
        plan_memory(model, len(values))
    rounded = ROUNDINGS[backend]
    for scale, bias in model:
        values = [rounded(value * scale + bias) for value in values]
    return values
