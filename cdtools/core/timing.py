"""Checks and times networks on one device. It needs no geospatial library, so it also runs on a bare GPU machine:

python -m cdtools.core.timing [--device DEVICE] [MODEL...]
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from cdtools.core import checkpoint, devices, features, runtime
from cdtools.core.config import Config
from cdtools.errors import InputError
from cdtools.settings import Device, PathArg

TILE_CELLS = 256
_GPU_BATCH, _GPU_THREADS = 64, 4
_LEAST_S, _LEAST_RUNS = 1.0, 3


def networks(models: Sequence[PathArg] = (), device: Device = "auto", threads: int = 1) -> Iterator[dict]:
    """For each model and precision: the time for one pair of 256 cells, and pairs a second, copies included.

    `agreement` is the share of cells decided as in fp32 on the CPU, and `error` the greatest gap in probability.
    """
    where = devices.choose(device)
    count, threads = (1, threads) if where == "cpu" else (_GPU_BATCH, _GPU_THREADS)
    for model in models or checkpoint.shipped():
        saved = checkpoint.read(model)
        if saved.config.arch == "height-from-image":
            raise InputError(f"{model} estimates heights and finds no changes.")
        one, many = _inputs(saved.config, 1), _inputs(saved.config, count)
        tiles = (TILE_CELLS / _side(saved.config)) ** 2
        expected = features.probability(runtime.runner(saved, "cpu", precision="fp32")(one)["change"])
        for precision in runtime.precisions(saved, where):
            run = runtime.runner(saved, where, precision=precision)
            found = features.probability(run(one)["change"])
            with ThreadPoolExecutor(threads) as pool:
                round_s = _seconds(partial(_side_by_side, pool, run, [many] * 2 * threads))
            row = {"model": str(model), "parameters": saved.parameters, "device": where, "precision": precision}
            row |= {
                "latency_ms": round(1e3 * tiles * _seconds(partial(run, one)), 2),
                "pairs_per_s": round(2 * threads * count / tiles / round_s, 1),
                "agreement": round(float(np.mean((found > 0.5) == (expected > 0.5))), 5),
                "error": round(float(np.abs(found - expected).max()), 4),
            }
            if where == "cuda":
                row["pairs_per_s_on_device"] = round(count / tiles / _seconds_on_device(run, many), 1)
            yield row


def _side(config: Config) -> int:
    return TILE_CELLS if config.is_local else config.tile_cells


def _inputs(config: Config, count: int) -> runtime.Batch:
    return {name: np.repeat(array[None], count, 0) for name, array in features.example(config, _side(config)).items()}


def _side_by_side(pool: ThreadPoolExecutor, run: runtime.Runner, batches: list[runtime.Batch]) -> None:
    list(pool.map(run, batches))


def _seconds_on_device(run: runtime.Runner, batch: runtime.Batch) -> float:
    import torch

    from cdtools.core.gpu import GpuRunner
    from cdtools.core.torch_runtime import to_device

    assert isinstance(run, GpuRunner)
    inputs = to_device(batch, "cuda")

    def once() -> None:
        run.forward(inputs)
        torch.cuda.synchronize()

    return _seconds(once)


def _seconds(work: Callable[[], object]) -> float:
    """The median, after one run to warm up."""
    work()
    times: list[float] = []
    while len(times) < _LEAST_RUNS or sum(times) < _LEAST_S:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Check and time networks on one device.")
    parser.add_argument("models", nargs="*", help="checkpoints; by default the shipped ones")
    parser.add_argument("--device", default="cuda", choices=("cuda", "mps", "cpu"))
    arguments = parser.parse_args()
    for line in networks(arguments.models, arguments.device):
        print(json.dumps(line), flush=True)
