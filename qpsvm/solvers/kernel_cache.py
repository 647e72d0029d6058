"""When kernel values are kept. The cache goes with the data, so every problem on them shares it."""

from __future__ import annotations

from qpsvm.kernels.gram import Gram
from qpsvm.kernels.stored import CachedGram
from qpsvm.problems.training_set import TrainingSet
from qpsvm.solvers.run import Run

FEW_ROWS = 500  # up to here a problem is a single block, and so is the whole of K
SMALL_KERNEL_ROWS = 3000  # beyond this, cheap values are quicker computed again than read back
CACHE_BYTES = 1.5e9  # with the blocks, no more than LIBSVM takes when it is given 2 GB
_WHOLE_KERNEL_WORK = 1e10  # multiplications: a quarter of a second without a look at the clock


def with_kernel_cache(
    data: TrainingSet, run: Run, rows_of_each: int | None = None, n_settings: int = 1
) -> TrainingSet:
    """Return the data with a cache of kernel rows, if that pays and they have none.

    `rows_of_each` says that many problems will share it, such as pairs of classes, and how large
    they are. Each of them is solved with `n_settings` values of C.
    """
    if data.features is not None:
        return data
    if rows_of_each is None:
        gram = cached(data.gram, run)
    else:
        gram = shared(data.gram, run, rows_of_each, n_settings)
    return data if gram is data.gram else data.with_gram(gram)


def cached(gram: Gram, run: Run) -> Gram:
    """Return K for one problem, which keeps each row that is used, as far as memory allows."""
    n = gram.shape[0]
    is_worth_keeping = gram.is_expensive or (
        FEW_ROWS < n <= SMALL_KERNEL_ROWS and fits_whole(n, run)
    )
    if gram.is_stored or not is_worth_keeping:
        return gram
    # A small problem needs nearly all of an expensive K, which is quicker to compute at once.
    is_small = n <= SMALL_KERNEL_ROWS and n * n * gram.cost <= _WHOLE_KERNEL_WORK
    if gram.is_expensive and gram.thread_safe and is_small and fits_whole(n, run):
        return stored_whole(gram, run)
    capacity = min(CACHE_BYTES, 8 * n * n)
    while not run.fits(2 * capacity):  # the other half is for blocks and their factors
        capacity /= 2
    run.cache_bytes = capacity
    return CachedGram(gram, capacity)


def shared(gram: Gram, run: Run, rows_of_each: int, n_settings: int) -> Gram:
    """Problems that run side by side only read their cache, so it is filled beforehand."""
    n = gram.shape[0]
    pays = n * n <= n_settings * (2 * SMALL_KERNEL_ROWS) ** 2
    pays |= gram.is_expensive and (rows_of_each <= SMALL_KERNEL_ROWS or n_settings > 1)
    return stored_whole(gram, run) if pays and not gram.is_stored and fits_whole(n, run) else gram


def fits_whole(n: int, run: Run) -> bool:
    return 8 * n * n <= CACHE_BYTES and run.fits(16 * n * n)


def stored_whole(gram: Gram, run: Run) -> CachedGram:
    run.cache_bytes = 8 * gram.shape[0] ** 2
    whole = CachedGram(gram, run.cache_bytes)
    with run.phase("kernel"):
        whole.store_all()
    return whole
