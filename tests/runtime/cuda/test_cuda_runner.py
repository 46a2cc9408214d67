"""What goes to the GPU and what comes back: arrays, streams of chunks, threads, memory and precision."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import Case
from click.testing import CliRunner
from graphs import trace
from runtime.cuda.graphs import assert_close, graph_of, normal

from kerasimport import KerasImportWarning, ops
from kerasimport.cli import main
from kerasimport.errors import DataError, UnsupportedError
from kerasimport.ir.primitives import Activation, MatMul
from kerasimport.runtime import attention
from kerasimport.runtime.cuda import replay
from kerasimport.runtime.cuda.device import CudaDevice
from kerasimport.runtime.cuda.runner import CudaRunner

DIGITS, STRIDED = Case("k215_digits"), Case("k215_causal_conv1d_k3_s2_d1")


class Lender:
    """An array of another library, which can only be had through DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack_device__(self):
        return 2, self._array.device.id

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options) if hasattr(self._array, "__dlpack__") else self._array


class Described:
    """An array of another library, which offers only the CUDA array interface."""

    def __init__(self, array):
        self._array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


EVERY_KIND = pytest.mark.parametrize(
    "wrap", [lambda x: x, Lender, Described], ids=["cupy", "dlpack", "interface"]
)


@EVERY_KIND
def test_device_arrays_go_in_without_a_copy_and_come_out_as_cupy_arrays(cupy, wrap):
    x = cupy.asarray(DIGITS.inputs[0])
    assert CudaRunner(graph_of(lambda x: -x, x)).as_array(wrap(x)).data.ptr == x.data.ptr
    y = DIGITS.load().predict(wrap(x), engine="cuda")
    assert isinstance(y, cupy.ndarray)
    DIGITS.check(y.get())
    np.testing.assert_array_equal(x.get(), DIGITS.inputs[0])


def test_results_are_the_callers_own(cupy):
    x = cupy.asarray(normal(2, 3))
    runner = CudaRunner(graph_of(lambda x: (x, x * 2), x))
    results = [runner([x + number]) for number in range(4)]
    for number, (same, double) in enumerate(results):
        np.testing.assert_array_equal(same.get(), x.get() + number)
        np.testing.assert_array_equal(double.get(), (x.get() + number) * 2)


def test_it_works_on_the_callers_stream(cupy):
    model = DIGITS.load()
    with cupy.cuda.Stream(non_blocking=True):
        for _ in range(3):
            DIGITS.check(model.predict(cupy.asarray(DIGITS.inputs[0]), engine="cuda").get())


def test_threads_share_a_model(cupy):
    model, (x,) = DIGITS.load(), DIGITS.inputs
    rows = [slice(start % 3, start % 3 + 1 + start % 2) for start in range(12)]
    with ThreadPoolExecutor(4) as pool:
        for part, y in zip(
            rows, pool.map(lambda part: model.predict(x[part], engine="cuda"), rows), strict=True
        ):
            DIGITS.check(y, part)


@pytest.mark.parametrize("on_device", [False, True])
def test_streaming(cupy, on_device):
    stream, (x,) = STRIDED.load().stream(engine="cuda"), STRIDED.inputs
    x = cupy.asarray(x) if on_device else x
    parts = [stream.step(x[:, start : start + 3]) for start in range(0, x.shape[1], 3)]
    by_output = zip(*(part if isinstance(part, list) else [part] for part in parts), strict=True)
    STRIDED.check([np.concatenate([y.get() if on_device else y for y in ys], 1) for ys in by_output])


def test_gradients(cupy):
    model, x = DIGITS.load(), DIGITS.inputs[0][:2]
    ours, expected = (model.gradients(x, engine=engine).weights for engine in ("cuda", "numpy"))
    assert expected
    for name, value in expected.items():
        np.testing.assert_allclose(ours[name], value, rtol=0, atol=1e-4 * np.abs(value).max())


@EVERY_KIND
def test_device_arrays_in_loss_and_gradients(cupy, wrap):
    model, x, labels = DIGITS.load(), DIGITS.inputs[0][:2], np.array([3, 1])
    given = wrap(cupy.asarray(x)), wrap(cupy.asarray(labels))
    loss = {"loss": "sparse_categorical_crossentropy"}
    by_keras = -np.log(DIGITS.outputs[0][[0, 1], labels].clip(1e-30)).mean()
    assert model.loss(*given, **loss, engine="cuda") == pytest.approx(by_keras, rel=1e-4)
    ours, expected = model.gradients(*given, **loss, engine="cuda"), model.gradients(x, labels, **loss)
    assert_close([ours.inputs[0].get()], expected.inputs)


def test_the_array_interface_in_a_list_and_in_a_stream(cupy):
    x = Described(cupy.asarray(STRIDED.inputs[0]))
    for y in (STRIDED.load().predict([x], engine="cuda"), STRIDED.load().stream(engine="cuda").step(x)):
        STRIDED.check([part.get() for part in (y if isinstance(y, list) else [y])])


@pytest.mark.parametrize("on_device", [False, True])
def test_a_batch_that_does_not_fit_is_split(cupy, on_device):
    x, kernel = normal(101, 4), normal(4, 8192)
    graph = trace(lambda x: ops.max(x @ ops.constant(kernel), 1), [x])
    runner, pool = CudaRunner(graph), cupy.get_default_memory_pool()
    given = cupy.asarray(x) if on_device else x
    gc.collect()
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + 2**20)  # The products take 3.3 MB.
    try:
        (y,) = runner([given])
    finally:
        pool.set_limit(size=0)
    assert_close([y.get() if on_device else y], [(x @ kernel).max(1)])


def test_attention_in_blocks(cupy, monkeypatch):
    monkeypatch.setattr(CudaDevice, "scores_at_once", 1)
    monkeypatch.setattr(attention, "_FEWEST_QUERIES", 2)
    case = Case("k3_attention_masks")
    model = case.load()
    for _ in range(2):
        case.check(model.predict(case.inputs, engine="cuda"))


def test_run_and_verify(cupy, tmp_path):
    np.save(tmp_path / "x.npy", DIGITS.inputs[0])
    for command in (
        ["verify", DIGITS.path, DIGITS.folder / "expected.npz"],
        ["run", DIGITS.path, tmp_path / "x.npy", "-o", tmp_path / "y.npy"],
    ):
        result = CliRunner().invoke(main, [*map(str, command), "--engine", "cuda", "--device", "0"])
        assert result.exit_code == 0, result.output
    DIGITS.check(np.load(tmp_path / "y.npy"))


@pytest.mark.parametrize(("precision", "bound"), [(None, 2e-6), ("tf32", 3e-3), ("float16", 3e-3)])
def test_products_keep_the_digits_of_their_precision(cupy, precision, bound):
    a, b = normal(256, 128), normal(128, 256)
    (y,), exact = CudaRunner(graph_of(MatMul(), a, b), None, precision)([a, b]), a.astype(float) @ b
    assert np.abs(y - exact).max() < bound * np.abs(exact).max()


def test_running_out_of_memory_is_explained_and_survived(cupy):
    column, row = normal(4096, 1), normal(1, 4096)
    runner, pool = CudaRunner(graph_of(MatMul(), column, row)), cupy.get_default_memory_pool()
    model = DIGITS.load()
    gc.collect()
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + 2**20)
    try:
        with pytest.raises(UnsupportedError, match=r"GPU 0 ran out of memory.*fewer rows"):
            runner([column, row])
    finally:
        pool.set_limit(size=0)
    DIGITS.check(model.predict(DIGITS.inputs, engine="cuda"))


# The tests below count what the stand-in sees.


def test_weights_are_uploaded_once_and_only_outputs_are_downloaded(counts):
    model, (x,) = DIGITS.load(), DIGITS.inputs
    model.predict(x[:1], engine="cuda")
    counts.clear()
    DIGITS.check(model.predict(x[:2], engine="cuda"), slice(2))
    assert (counts["uploads"], counts["downloads"]) == (1, 1)
    assert counts["gemm float32"]
    assert not counts["cupy.matmul float32"]


def test_no_host_memory_is_pinned(counts):
    DIGITS.load().predict(DIGITS.inputs[0][:1], engine="cuda")
    assert counts["uploads"] > 1
    assert not counts["pinned bytes"]


def test_each_call_runs_on_the_gpu_that_is_current(counts, standin_module):
    cupy, model = standin_module, DIGITS.load()
    for number in (0, 1, 0):
        with cupy.cuda.Device(number):
            x = cupy.asarray(DIGITS.inputs[0][:1])
            results = (
                model.predict(x, engine="cuda"),
                model.gradients(x, weights=False, engine="cuda").inputs[0],
            )
        assert [y.device.id for y in results] == [number, number]


def test_a_repeated_shape_is_replayed(counts):
    model, (x,) = DIGITS.load(), DIGITS.inputs
    for row in range(2):
        DIGITS.check(model.predict(x[row : row + 1], engine="cuda"), slice(row, row + 1))
    counts.clear()
    DIGITS.check(model.predict(x[2:3], engine="cuda"), slice(2, 3))
    assert counts == {"uploads": 1, "replays": 1, "downloads": 1}


def test_large_inputs_are_read_in_place_instead(counts, monkeypatch):
    monkeypatch.setattr(replay, "INPUT_BYTES", 8)
    runner = CudaRunner(graph_of(lambda x: -x, x := normal(3)))
    for _ in range(3):
        np.testing.assert_array_equal(runner([x])[0], -x)
    assert not counts["replays"]


def test_a_failed_recording_is_reported_and_the_model_still_runs(counts, monkeypatch):
    def refuse(*_):
        raise MemoryError("no room")

    monkeypatch.setattr(replay.Arena, "take", refuse)
    runner = CudaRunner(graph_of(lambda x: -x, x := normal(3)))
    with pytest.warns(KerasImportWarning, match="launch by launch.*no room") as caught:
        results = [runner([x])[0] for _ in range(4)]
    np.testing.assert_array_equal(results, [-x] * 4)
    assert len(caught) == 1


def test_the_states_of_a_stream_stay_on_the_device(counts):
    stream, (x,) = STRIDED.load().stream(engine="cuda"), STRIDED.inputs
    stream.step(x[:, :2])
    counts.clear()
    stream.step(x[:, 2:4])
    assert (counts["uploads"], counts["downloads"]) == (1, len(STRIDED.outputs))


def test_bias_residual_and_activation_take_one_launch(counts):
    arrays = normal(2, 4), normal(4, 4), normal(4)
    CudaRunner(graph_of(lambda x, w, b: Activation("relu")(x + (x @ w + b)), *arrays))(arrays)
    assert (counts["gemm float32"], counts["finish"]) == (1, 1)


@pytest.mark.parametrize("precision", ["tf32", "float16"])
def test_a_precision_reaches_cublas_for_that_runner_alone(counts, precision):
    model, x = DIGITS.load(), DIGITS.inputs[0][:1]
    model.predict(x, engine="cuda", precision=precision)
    assert not counts["gemm float32"]
    model.predict(x, engine="cuda")
    assert counts["gemm float32"] == counts[f"gemm {precision}"] > 0


def test_a_dropped_model_frees_its_memory(counts, standin_module):
    def used_after_a_model():
        model = DIGITS.load()
        for _ in range(3):
            model.predict(DIGITS.inputs[0][:1], engine="cuda")
        del model
        gc.collect()
        return standin_module.get_default_memory_pool().used_bytes()

    assert used_after_a_model() == used_after_a_model()


def test_device_choice(counts, standin_module):
    cupy, model = standin_module, DIGITS.load()
    with cupy.cuda.Device(1):
        x = cupy.asarray(DIGITS.inputs[0][:2].astype("float64"))
    for _ in range(3):
        y = model.predict(x, engine="cuda", device=1)
        DIGITS.check(y.get(), slice(2))
    assert (y.device.id, cupy.cuda.runtime.getDevice()) == (1, 0)
    with pytest.raises(DataError, match=r"on GPU 1 and the model on GPU 0.*device=1"):
        model.predict(x, engine="cuda")


def test_the_stand_in_is_strict(counts, standin_module):
    cupy, host = standin_module, normal(3)
    x = cupy.asarray(host)
    for mistake in (lambda: x + host, lambda: host + x, lambda: np.asarray(x), lambda: cupy.exp(host)):
        with pytest.raises(TypeError):
            mistake()
    assert np.isnan(cupy.empty(3, "float32").get()).all()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        y = -x
        graph = stream.end_capture()
    assert np.isnan(y.get()).all()
    x = None
    with pytest.raises(AssertionError, match="has been freed"):
        graph.launch()
