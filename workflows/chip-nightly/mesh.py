"""Spreads a vector over the visible chips, which are simulated, and sums it around their ring."""

import os


def chips() -> list[str]:
    return os.environ.get("TPU_VISIBLE_CHIPS", "0").split(",")


def scatter(values: list[int]) -> list[list[int]]:
    count = len(chips())
    return [values[index::count] for index in range(count)]


def all_reduce(parts: list[int]) -> list[int]:
    """Each chip passes on what it last received, until all of them hold the total."""
    totals, passing = parts, parts
    for _ in parts[1:]:
        passing = passing[-1:] + passing[:-1]
        totals = [total + received for total, received in zip(totals, passing)]
    return totals


def dot(left: list[int], right: list[int]) -> int:
    products = [a * b for a, b in zip(left, right, strict=True)]
    return all_reduce([sum(part) for part in scatter(products)])[0]
