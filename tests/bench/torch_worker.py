"""For each line on stdin, times the PyTorch work that it names and prints the nanoseconds that one repeat took."""

import re
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch  # type: ignore[import-not-found]

tiny = torch.ones(64, device="cuda")


def tiny_operations() -> None:
    torch.relu(tiny * 2 + 1).sum()


@cache
def training_job() -> tuple[torch.nn.Module, torch.optim.Optimizer, torch.Tensor]:
    block = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    model = torch.nn.TransformerEncoder(block, 4).cuda().bfloat16()
    batch = torch.randn(32, 512, 1024, device="cuda", dtype=torch.bfloat16)
    return model, torch.optim.AdamW(model.parameters(), fused=True), batch


def training_step() -> None:
    model, optimizer, batch = training_job()
    optimizer.zero_grad()
    model(batch).float().square().mean().backward()
    optimizer.step()


def timed(work: Callable[[], None], repeats: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter_ns()
    for _ in range(repeats):
        work()
    torch.cuda.synchronize()
    return (time.perf_counter_ns() - start) / repeats


def private_memory() -> float:
    """Resident bytes that no file backs, which leaves out the mapped trace."""
    fields = re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", Path("/proc/self/status").read_text())
    return sum(map(int, fields)) * 1024


for line in sys.stdin:
    if line.strip() == "memory":
        result = private_memory()
    else:
        work, repeats = {"tiny": (tiny_operations, 100), "training": (training_step, 2)}[line.strip()]
        timed(work, repeats // 2)
        result = timed(work, repeats)
    print("result", result, flush=True)
