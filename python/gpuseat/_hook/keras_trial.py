"""A trial's steps, losses, waits and traits in Keras 3, on any backend, and in Keras 2."""

import math
import os
import sys

from . import trial_plan as plan
from .common import mixed_dtype
from .trial_plan import around
from .trial_steps import KERAS_MODEL, OPTIMIZER, as_number, counter, kept

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, Callable

    from .trial_steps import Terms


def loss_in(logs: "Any") -> "Any":
    """One of a GAN's several, and always the same."""
    if not isinstance(logs, dict):
        return logs[0] if isinstance(logs, list) and logs else logs
    return logs.get("loss", next((logs[name] for name in sorted(logs) if "loss" in name), None))


def note_model(model: "Any") -> None:
    layers = model._flatten_layers() if hasattr(model, "_flatten_layers") else ()
    if not mixed_dtype() and any("16" in str(layer.compute_dtype) for layer in layers):
        counter.traits.add("own_precision")
    if not os.environ.get("GPUSEAT_HOOK_COMPILE") and getattr(model, "jit_compile", None):
        counter.traits.add("own_compile")


def is_a_metric(model: "Any", value: "Any") -> bool:
    """A train_step of the script's own may log a metric's mean, or the step's own loss."""
    try:
        results = [metric.result() for metric in model.metrics if "loss" in metric.name]
        return any(math.isclose(as_number(r), as_number(value), rel_tol=1e-6) for r in results)
    except Exception:  # on JAX the metrics hold no values during fit()
        return True


class FitLosses:
    """Keras logs the mean since the epoch began. This gives each step's own loss back."""

    def __init__(self) -> None:
        self._is_mean: bool | None = None
        self.begin_epoch()

    def begin_epoch(self) -> None:
        self._count = 0
        self._last = None

    def take(self, model: "Any", logs: "Any") -> "Terms":
        value = loss_in(logs)
        if value is None:
            return []
        value, last = kept(value), self._last
        self._count, self._last = self._count + 1, value
        if last is not None and self._is_mean is None:
            is_builtin = model.train_step.__module__.startswith(("keras.", "tf_keras."))
            self._is_mean = is_builtin or is_a_metric(model, value)
        if last is None or not self._is_mean:
            return [(1.0, value)]
        return [(self._count, value), (1 - self._count, last)]


def count_fits(module: "Any") -> None:
    """On the list itself: a callback in it would make Keras wait for the GPU at every step."""
    callbacks = getattr(module, "CallbackList", None)
    if callbacks is None or callbacks.__module__ != module.__name__:
        return  # in this release the name is a package, or an alias
    losses = FitLosses()

    @around(callbacks, "on_epoch_begin")
    def begin(call: "Any", self: "Any", *args: "Any", **kwargs: "Any") -> None:
        counter.listen_to(KERAS_MODEL)
        losses.begin_epoch()
        note_model(getattr(self, "model", None))
        call(self, *args, **kwargs)

    @around(callbacks, "on_train_batch_end")
    def end(call: "Any", self: "Any", batch: int, logs: "Any" = None) -> None:
        call(self, batch, logs)
        model = getattr(self, "model", None)
        terms = losses.take(model, logs) if plan.STEPS and model is not None else []
        counter.step(KERAS_MODEL, "keras", model, terms)


def count_single_batches(module: "Any") -> None:
    def train(call: "Any", model: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        counter.listen_to(KERAS_MODEL)
        logs = call(model, *args, **kwargs)
        if plan.STEPS and not hasattr(model, "_gpuseat_noted"):
            model._gpuseat_noted = True
            note_model(model)
        counter.step(KERAS_MODEL, "keras", model, [(1.0, loss_in(logs))])
        return logs

    # Its class has another name in each backend and release.
    for owner in list(vars(module).values()):
        is_own_class = isinstance(owner, type) and owner.__module__ == module.__name__
        if is_own_class and "train_on_batch" in vars(owner):
            around(owner, "train_on_batch")(train)


def count_updates(class_name: str, method: str) -> "Callable[[Any], None]":
    """For a hand-written loop. One that is traced runs no Python at each step."""

    def is_eager() -> bool:
        backend = getattr(sys.modules.get("keras.src.backend.config"), "_BACKEND", "tensorflow")
        if backend == "tensorflow" or class_name == "_BaseOptimizer":
            return bool(sys.modules["tensorflow"].executing_eagerly())
        return bool(backend == "torch")

    def prepare(module: "Any") -> None:
        owner = getattr(module, class_name, None)
        if owner is None:
            return  # Keras 3 has a module of this name too

        @around(owner, method)
        def update(call: "Any", optimizer: "Any", *args: "Any", **kwargs: "Any") -> "Any":
            result = call(optimizer, *args, **kwargs)
            if is_eager():
                counter.step(OPTIMIZER, "keras", optimizer)
            return result

    return prepare


def watch_tapes(tf: "Any") -> None:
    if not plan.STEPS:
        return

    @around(tf.GradientTape, "gradient")
    def gradient(call: "Any", tape: "Any", target: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        if tf.executing_eagerly() and isinstance(target, tf.Tensor) and target.shape.rank == 0:
            counter.add_loss(target)
        return call(tape, target, *args, **kwargs)


def set_up_jax_trainer(module: "Any") -> None:
    """TensorFlow fetches data inside its graph, unseen, and PyTorch through a DataLoader."""
    count_single_batches(module)
    if not plan.STEPS:
        return

    @around(module.JAXEpochIterator, "_get_iterator")
    def batches(call: "Any", epochs: "Any") -> "Iterator[Any]":
        source, end = iter(call(epochs)), object()
        return iter(lambda: counter.waiting(next, source, end), end)


AFTER_IMPORT: "dict[str, Callable[[Any], None]]" = {
    "tensorflow": watch_tapes,
    "keras.src.callbacks.callback_list": count_fits,
    "keras.src.backend.tensorflow.trainer": count_single_batches,
    "keras.src.backend.torch.trainer": count_single_batches,
    "keras.src.backend.jax.trainer": set_up_jax_trainer,
    "keras.src.optimizers.base_optimizer": count_updates("BaseOptimizer", "apply"),
}
for _keras_2 in ("tf_keras.src", "keras.src", "keras"):
    AFTER_IMPORT[_keras_2 + ".callbacks"] = count_fits
    AFTER_IMPORT[_keras_2 + ".engine.training"] = count_single_batches
    AFTER_IMPORT[_keras_2 + ".optimizers.optimizer"] = count_updates(
        "_BaseOptimizer", "apply_gradients"
    )
