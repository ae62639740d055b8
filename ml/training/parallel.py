"""Runs independent tasks in a process pool."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor

from tqdm import tqdm


def map_in_processes[Piece, Result](
    function: Callable[[Piece], Result], items: Sequence[Piece], title: str, processes: int | None = None
) -> Iterator[Result]:
    """Yield `function(item)` for each of `items` in order, with a progress bar labeled `title`.

    Each process is single-threaded, so the results do not depend on the number of cores.
    """
    process_count = processes or min(os.cpu_count() or 1, 16)
    with ProcessPoolExecutor(process_count, multiprocessing.get_context("spawn"), limit_to_one_thread) as pool:
        try:
            yield from tqdm(pool.map(function, items), title, len(items), mininterval=5)
        finally:
            pool.shutdown(cancel_futures=True)


def limit_to_one_thread(_worker_id: int = 0) -> None:
    """Limit OpenCV, PyTorch and BLAS to one thread in this process. Also serves as a `worker_init_fn`."""
    import cv2
    import torch
    from threadpoolctl import threadpool_limits

    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    threadpool_limits(1)
