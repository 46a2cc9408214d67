"""The figures that run.py measured, as the Markdown tables of docs/performance.md."""

import statistics

BATCHES = ("1", "16")
WRITERS = {"keras": "Keras 3", "torch": "PyTorch"}  # Beside ONNX.
RESNET50_GFLOP = 7.72  # Two for each multiply-add of one row's convolutions and Dense, done directly.


def convert(figures):
    def row(f):
        (peer, peer_peak), (plain, peak), (checked, _) = f["tf2onnx"], f["plain"], f["checked"]
        return peer, plain, peer / plain, checked, peer / checked, peer_peak, peak, f["allowed"]

    times = "tf2onnx s", "`--no-check` s", "×", "checked s", "×"
    table("Converting", (*times, "tf2onnx MB", "`--no-check` MB", "allowed MB"), figures, row)


def writers(figures):
    heads = [head for title in WRITERS.values() for head in (f"{title} s", "× ONNX's time")]

    def row(f):
        return f["onnx"], *(value for to in WRITERS for value in (f[to], f[to] / f["onnx"]))

    table("Writing other formats", ("ONNX s", *heads), figures, row)


def predict(figures):
    def beside(label):
        return [head for rows in BATCHES for head in (f"{label} ms, batch {rows}", "ours ms", "×")]

    def compared(peer, own):
        return [value for a, b in zip(peer, own, strict=True) for value in (a, b, a / b)]

    def slowness(f):
        pairs = [("numpy", "onnx"), ("numpy", "jax"), ("onnx", "jax")]
        return [f[a][n] / f[b][n] if b in f else "" for a, b in pairs for n in range(len(BATCHES))]

    table(
        "The exported file on ONNX Runtime",
        (*beside("tf2onnx"), "Transposes", "Loops and Scans"),
        figures,
        lambda f: [*compared(f["tf2onnx"], f["onnx"]), *map(str, f["nodes"])],
        outlier="masked_bilstm",
    )
    table("The numpy executor", beside("Keras"), figures, lambda f: compared(f["keras"], f["numpy"]))
    if resnet := figures.get("resnet50"):
        shares = [
            f"{RESNET50_GFLOP * int(rows) / ms * 1e3 / resnet['sgemm']:.0%} at batch {rows}"
            for rows, ms in zip(BATCHES, resnet["numpy"], strict=True)
        ]
        rate = f"the machine's sgemm rate, {resnet['sgemm']:.0f} GFLOP/s"
        print(f"Counted as direct convolutions, ResNet50 reaches {' and '.join(shares)} of {rate}.\n")
    heads = [f"JAX ms, batch {rows}" for rows in BATCHES]
    for pair in ("numpy over the file", "numpy over JAX", "the file over JAX"):
        heads += [f"× {pair}, batch {rows}" for rows in BATCHES]
    table(
        "Against compiled code", heads, figures, lambda f: [*f.get("jax", [""] * len(BATCHES)), *slowness(f)]
    )


def start(figures):
    table("Cold start", ("Keras s", "ours s", "×"), figures, lambda f: (*f, f[0] / f[1]))


def table(title, heads, figures, row, outlier=None):
    """The ratios are averaged. Traced models stand below that mean, since not every peer opens them."""

    def mean(label, rows):
        columns = zip(heads, list(zip(*rows, strict=True))[1:], strict=True)
        return [label, *(statistics.geometric_mean(c) if head[0] == "×" else "" for head, c in columns)]

    plain = [[name, *row(f)] for name, f in figures.items() if not name.startswith("traced")]
    rows = [*plain, mean("**geometric mean**", plain)] if len(plain) > 1 else [*plain]
    if outlier in figures and len(plain) > 2:
        rows.append(mean(f"the same without {outlier}", [each for each in plain if each[0] != outlier]))
    rows += [[name, *row(f)] for name, f in figures.items() if name.startswith("traced")]
    lines = [["Model", *heads], ["---"] + ["--:"] * len(heads), *rows]
    print(f"## {title}\n\n" + "".join(f"| {' | '.join(map(cell, line))} |\n" for line in lines), flush=True)


def cell(value):
    if isinstance(value, str):
        return value
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.1 else 3}f}"
