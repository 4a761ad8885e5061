"""For each line on stdin, times a loop of small all-reduces and prints the nanoseconds that one took.

Its argument is the number of ranks. They share one GPU, which NCCL allows when each claims to be a host of its own.
"""

import os
import subprocess
import sys
import tempfile
import time

import torch  # type: ignore[import-not-found]


def timed(tensor: torch.Tensor, repeats: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter_ns()
    for _ in range(repeats):
        torch.distributed.all_reduce(tensor)
    torch.cuda.synchronize()
    return (time.perf_counter_ns() - start) / repeats


def serve(ranks: int, rank: int, store: str, peers: list[subprocess.Popen[str]]) -> None:
    os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_RAS_ENABLE="0")
    torch.distributed.init_process_group("nccl", init_method=f"file://{store}", rank=rank, world_size=ranks)
    tensor = torch.zeros(1024, device="cuda")
    repeats = 100 if ranks == 1 else 10
    for _ in sys.stdin:
        for peer in peers:
            print(file=peer.stdin, flush=True)
        timed(tensor, repeats // 2)
        print("result", timed(tensor, repeats), flush=True)
    for peer in peers:
        assert peer.stdin
        peer.stdin.close()
    torch.distributed.destroy_process_group()


def lead(ranks: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = f"{folder}/store"
        commands = [[sys.executable, *sys.argv, str(rank), store] for rank in range(1, ranks)]
        peers = [subprocess.Popen(it, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) for it in commands]
        serve(ranks, 0, store, peers)
        for peer in peers:
            peer.wait()


if len(sys.argv) == 2:
    lead(int(sys.argv[1]))
else:
    serve(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], [])
