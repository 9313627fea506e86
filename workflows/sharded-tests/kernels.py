"""Data-parallel algorithms, in the rounds in which an accelerator would run them."""


def prefix_sums(values: list[int]) -> list[int]:
    stride = 1
    while stride < len(values):
        values = values[:stride] + [a + b for a, b in zip(values[stride:], values)]
        stride *= 2
    return values


def odd_even_sort(values: list[int]) -> list[int]:
    values = list(values)
    for turn in range(len(values)):
        for index in range(turn % 2, len(values) - 1, 2):
            values[index:index + 2] = sorted(values[index:index + 2])
    return values
