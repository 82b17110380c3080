"""The manual's Ray recipes, on a local cluster. Prints what each piece of work got."""

import json
import os
import subprocess
import sys
from pathlib import Path

import ray

CHECKS = str(Path(__file__).resolve().parents[3] / "checks")
FILL = f"""
import json, sys
sys.path.append({CHECKS!r})
from cuda_client import Gpu
gpu = Gpu()
print(json.dumps([gpu.visible_uuids(), gpu.fill()]))
"""
QUARTER = {
    "py_executable": f"gpuseat run --memory 25% --pack -- {sys.executable}",
    "env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"},
}


def fill():
    sys.path.append(CHECKS)
    from cuda_client import Gpu

    gpu = Gpu()
    return gpu.visible_uuids(), gpu.fill()


@ray.remote(num_gpus=0.25, runtime_env=QUARTER)
class Actor:
    def fill(self):
        return fill()


@ray.remote(num_gpus=0.25)
def command():
    words = ["gpuseat", "run", "--memory", "25%", "--", sys.executable, "-c", FILL]
    return os.environ["CUDA_VISIBLE_DEVICES"], *json.loads(subprocess.check_output(words))


ray.init(
    address="local",
    num_cpus=4,
    include_dashboard=False,
    object_store_memory=80 << 20,
    _node_ip_address="127.0.0.1",
    _temp_dir=sys.argv[2],
    log_to_driver=False,
)
task = ray.remote(num_gpus=0.25)(fill)
results = {"gpus": ray.cluster_resources()["GPU"]}
if sys.argv[1] == "recipes":
    results["tasks"] = ray.get([task.options(runtime_env=QUARTER).remote() for _ in range(6)])
    results["commands"] = ray.get([command.remote() for _ in range(2)])
    actors = [Actor.remote() for _ in range(4)]
    results["actors"] = ray.get([actor.fill.remote() for actor in actors])
    for actor in actors:
        ray.kill(actor)
    results["uncapped"] = ray.get(task.remote())
else:
    actors = [Actor.options(num_gpus=1, runtime_env={}).remote() for _ in range(2)]
    results["actors"] = ray.get([actor.fill.remote() for actor in actors])
print(json.dumps(results))
ray.shutdown()
