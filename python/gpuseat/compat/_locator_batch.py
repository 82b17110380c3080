"""The search behind Locator's `get_optimal_batch_size`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from gpuseat._batch import BatchSizeError, count_flag, search
from gpuseat._gauges import TensorFlowGauge


@contextlib.contextmanager
def _state_restored(model: Any) -> Iterator[None]:
    """A training pass moves batch-norm statistics and seeds, and no trainable weight."""
    saved = [(variable, variable.numpy()) for variable in model.non_trainable_variables]
    try:
        yield
    finally:
        for variable, value in saved:
            variable.assign(value)


def largest_batch(
    model: Any, input_shape: Sequence[int], usage: float, least: int, most: int
) -> int:
    """The largest power of two in the range that fits, else `least`."""
    import tensorflow as tf

    def step(size: int) -> None:
        with tf.GradientTape() as tape:
            outputs = tf.nest.flatten(model(tf.zeros((size, *input_shape)), training=True))
            loss = tf.add_n([tf.reduce_mean(tf.cast(output, tf.float32)) for output in outputs])
        tape.gradient(loss, model.trainable_variables)

    def search_up_to(most: int, *more: str) -> int:
        headroom = f"--headroom={100 * (1 - usage):.4f}%"
        flags = [count_flag("min", least), count_flag("max", most), headroom, *more]
        return search(step, TensorFlowGauge(), flags, quiet=True, trusts_peaks=False)

    if not model.built:
        model(tf.zeros((1, *input_shape)), training=False)
    first_power = 1 << (least - 1).bit_length()
    with _state_restored(model):
        if first_power <= most:
            with contextlib.suppress(BatchSizeError):
                return search_up_to(most, "--power-of-two")
        if first_power != least:
            with contextlib.suppress(BatchSizeError):
                return search_up_to(least)
    raise BatchSizeError(
        f"even min_batch_size={least} does not fit in {usage:.0%} of the GPU's memory; "
        "lower it, or raise target_memory_usage"
    )
