"""Pickling, threads and Dask."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
from cases import Case
from distributed import Client, LocalCluster

from kerasimport.errors import DataError

TABLE, PAIR, STACK = (Case(f"k215_daily_{name}") for name in ("table", "pair", "causal_stack"))


@pytest.mark.parametrize("case", [PAIR, STACK, Case("k215_daily_tokens")], ids=str)
def test_a_used_model_pickles(case):
    model = case.load()
    model.predict(case.inputs, engine="onnxruntime")
    copy = pickle.loads(pickle.dumps(model))
    case.check(copy.predict(case.inputs))
    assert (copy.layers, copy.inputs) == (model.layers, model.inputs)


@pytest.mark.parametrize("engine", ["numpy", "onnxruntime"])
def test_threads_share_one_model(engine):
    model, x = STACK.load(), STACK.inputs[0]
    calls = [(n % 2, 20 + 2 * (n % 7)) for n in range(64)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(lambda c: model.predict(x[[c[0]], : c[1]], engine=engine), calls))
    finally:
        sys.setswitchinterval(interval)
    for (row, steps), y in zip(calls, results, strict=True):  # A causal model's start ignores what follows.
        STACK.check(y, np.s_[row : row + 1, : steps // 2])


def test_the_result_is_lazy_and_a_slice_runs_only_its_blocks():
    read = []
    x = da.from_array(TABLE.inputs[0], chunks=(4, 3)).map_blocks(
        lambda b: read.append(len(b)) or b, meta=np.float32([[]])
    )
    y = TABLE.load().predict(x)
    assert (y.chunks, y.dtype, read) == (((4, 4, 3), (2,)), np.float32, [])
    TABLE.check(y[8:].compute(), np.s_[8:])
    assert read == [3]


def test_inputs_that_are_chunked_differently_or_not_at_all():
    model, (age, group) = PAIR.load(), PAIR.inputs
    for other in (group, da.from_array(group, chunks=5)):
        lazy = model.predict({"group": other, "age": da.from_array(age[:, 0], chunks=2)})
        PAIR.check(list(dask.compute(*lazy)))


def test_inner_axes_are_joined_and_their_sizes_worked_out():
    y = STACK.load().predict(da.from_array(STACK.inputs[0], chunks=(1, 7, 1)))
    assert y.shape == STACK.outputs[0].shape
    STACK.check(y.compute())


def test_rows_of_unknown_number_and_empty_blocks():
    x, kept = da.from_array(TABLE.inputs[0], chunks=4), np.arange(11) > 4
    TABLE.check(TABLE.load().predict(x[da.from_array(kept, chunks=4)]).compute(), kept)


def test_rows_that_interact_run_as_one_block():
    case = Case("k215_daily_batch_statistics")
    case.check(case.load().predict(da.from_array(case.inputs[0], chunks=7)).compute())


def test_a_wrong_shape_is_refused_at_once():
    with pytest.raises(DataError, match=r"expects shape \(batch, 3\), but got \(1000, 4\)"):
        TABLE.load().predict(da.zeros((1000, 4), chunks=10))


def test_a_cluster_gets_the_weights_once_per_worker():
    def count_arrivals():
        from kerasimport import Model

        def counting(self, *arguments, construct=Model.__init__, **options):
            Model.arrivals += 1
            construct(self, *arguments, **options)

        Model.arrivals, Model.__init__ = 0, counting

    def report(dask_worker):
        from kerasimport import Model

        return Model.arrivals, sum(
            str(e[0]).startswith("('predict-") and e[2:3] == ("memory",) for e in dask_worker.state.log
        )

    model = PAIR.load()
    x = [da.from_array(np.tile(array, (40, 1)), chunks=9) for array in PAIR.inputs]
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        client.run(count_arrivals)
        results = dask.compute(*model.predict(x), *model.predict([array[::-1] for array in x]))
        arrivals, blocks = zip(*client.run(report).values(), strict=True)
    PAIR.check([y[-9:] for y in results[:2]])
    PAIR.check([y[::-1][:9] for y in results[2:]])
    assert min(blocks) > 1
    assert arrivals == (1, 1)
