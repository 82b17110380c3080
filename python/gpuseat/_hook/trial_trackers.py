"""Keeps a harmless trial out of experiment trackers, and off the Hugging Face Hub.

TensorBoard and the other trackers that only write files are the overlay's concern.
"""

import os

from .trial_plan import SCRATCH, around

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_MLFLOW_STORE = f"file://{SCRATCH}/mlruns"

VARIABLES = {
    "WANDB_MODE": "disabled",
    "MLFLOW_TRACKING_URI": _MLFLOW_STORE,
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "COMET_AUTO_LOG_DISABLE": "1",
    "COMET_START_ONLINE": "0",
    "CLEARML_OFFLINE_MODE": "1",
}


def forcing(name: str, **forced: "Any") -> "Callable[[Any], None]":
    """For a call in which the script's own argument would beat a variable."""

    def prepare(module: "Any") -> None:
        class_name, _, function = name.rpartition(".")
        owner = getattr(module, class_name) if class_name else module
        around(owner, function)(lambda call, *args, **kwargs: call(*args, **{**kwargs, **forced}))

    return prepare


def storing_locally(*names: str) -> "Callable[[Any], None]":
    def prepare(module: "Any") -> None:
        for name in names:
            around(module, name)(lambda *_, **__: _MLFLOW_STORE)

    return prepare


def set_up_mlflow(mlflow: "Any") -> None:
    """A run that the script would resume is not in the trial's store."""
    os.environ.pop("MLFLOW_RUN_ID", None)
    os.environ.pop("MLFLOW_EXPERIMENT_ID", None)


def set_up_hub(hub: "Any") -> None:
    def repository(api: "Any", repo_id: str, *_: "Any", **__: "Any") -> "Any":
        return hub.RepoUrl(f"{api.endpoint}/{repo_id if '/' in repo_id else 'trial/' + repo_id}")

    def commit(api: "Any", *_: "Any", run_as_future: bool = False, **__: "Any") -> "Any":
        done = hub.CommitInfo(f"{api.endpoint}/trial/trial/commit/0", "", "", "0")
        return api.run_as_future(lambda: done) if run_as_future else done

    changes = (
        "create_commit preupload_lfs_files upload_file upload_folder upload_large_folder "
        "create_branch create_tag delete_branch delete_tag delete_file delete_files delete_folder "
        "delete_repo move_repo super_squash_history update_repo_settings"
    )
    for name, stand_in in {
        "create_repo": repository,
        **dict.fromkeys(changes.split(), commit),
    }.items():
        setattr(hub.HfApi, name, stand_in)
        setattr(hub, name, getattr(hub.api, name))  # the module's own were bound before


AFTER_IMPORT: "dict[str, Callable[[Any], None]]" = {
    "wandb": forcing("init", mode="disabled"),
    "mlflow": set_up_mlflow,
    "mlflow.tracking._tracking_service.utils": storing_locally(
        "get_tracking_uri", "_resolve_tracking_uri"
    ),
    "mlflow.tracking._model_registry.utils": storing_locally("_resolve_registry_uri"),
    "comet_ml": forcing("Experiment.__init__", disabled=True),
    "neptune": forcing("Run.__init__", mode="debug"),
    "huggingface_hub.hf_api": set_up_hub,
}
