"""Triton kernels give NumPy's results, and a time."""

import numpy as np
import pytest

import warpclock

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")
simulate = pytest.importorskip("warpclock.triton").simulate


@triton.jit
def matmul(a, b, c, m, n, k, BLOCK: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, STEP):
        inner = start + tl.arange(0, STEP)
        left = tl.load(a + rows * k + inner[None, :], rows < m, 0.0)
        total = tl.dot(left, tl.load(b + inner[:, None] * n + columns, columns < n, 0.0), total)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def attention(q, k, v, out, length, scale, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """Causal, with a running softmax."""
    rows, across = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, WIDTH)[None, :]
    head = tl.program_id(1) * length * WIDTH
    queries = tl.load(q + head + rows[:, None] * WIDTH + across)
    most = tl.full((BLOCK,), float("-inf"), tl.float32)
    weight, total = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK, WIDTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BLOCK, BLOCK):
        seen = start + tl.arange(0, BLOCK)
        scores = tl.dot(queries, tl.trans(tl.load(k + head + seen[:, None] * WIDTH + across))) * scale
        scores = tl.where(seen[None, :] <= rows[:, None], scores, float("-inf"))
        highest = tl.maximum(most, tl.max(scores, 1))
        shares, fading = tl.exp(scores - highest[:, None]), tl.exp(most - highest)
        values = tl.load(v + head + seen[:, None] * WIDTH + across)
        total = tl.dot(shares.to(tl.float16), values, total * fading[:, None])
        weight, most = weight * fading + tl.sum(shares, 1), highest
    tl.store(out + head + rows[:, None] * WIDTH + across, total / weight[:, None])


@triton.jit
def scale(source, target, factor, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + places, factor * tl.load(source + places, places < count), places < count)


def random(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float16)


@pytest.mark.parametrize("gpu", ["h100-sxm", "a100"])
def test_a_matmul_agrees_with_numpy_and_its_products_are_counted(gpu, tmp_path):
    a, b, c = random(100, 128), random(128, 80), np.zeros((100, 80), np.float32)
    with simulate(tmp_path / "matmul.wct", gpu=gpu) as simulation:
        matmul[(2, 2)](a, b, c, 100, 80, 128, BLOCK=64, STEP=32)
    np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), atol=1e-3)
    [kernel] = simulation.result.kernels
    assert (kernel.name, kernel.pipes["tensor"].operations) == ("matmul", 2 * 128**3)
    assert warpclock.run(tmp_path / "matmul.wct", gpu=gpu).kernels[0].duration_ns == kernel.duration_ns > 0


def test_an_attention_agrees_with_numpy():
    q, k, v = random(3, 2, 128, 64)
    out = np.zeros(q.shape, np.float32)
    with simulate() as simulation:
        attention[(2, 2)](q, k, v, out, 128, 0.125, WIDTH=64, BLOCK=64)
    scores = 0.125 * q.astype(np.float32) @ k.astype(np.float32).transpose(0, 2, 1)
    shares = np.exp(scores - scores.max(-1, keepdims=True)) * np.tri(128)
    np.testing.assert_allclose(out, shares / shares.sum(-1, keepdims=True) @ v, atol=5e-3)
    assert (simulation.result.gpu, len(simulation.result.kernels)) == ("h100-sxm", 1)


def test_a_buffer_may_be_both_input_and_output_or_an_unaligned_view():
    x = np.arange(300, dtype=np.float32)
    with simulate() as simulation:
        scale[(3,)](x, x, 2.0, 300, BLOCK=128)
        scale[(1,)](x[1:11], target=x[101:], factor=np.float32(-1), count=10, BLOCK=128)
    expected = 2 * np.arange(300, dtype=np.float32)
    expected[101:111] = -expected[1:11]
    np.testing.assert_array_equal(x, expected)
    assert len(simulation.result.kernels) == 2


def test_the_autotuner_chooses_by_simulated_time():
    tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (1, 256)], key=["count"])(scale)
    x, y = np.ones(1024, np.float32), np.zeros(1024, np.float32)
    with simulate(set={"sm.count": 2}) as simulation:
        tuned[lambda meta: (1024 // meta["BLOCK"],)](x, y, 3.0, 1024)
    assert ([kernel.grid[0] for kernel in simulation.result.kernels], y.sum()) == ([4], 3072)


def test_an_access_out_of_bounds_is_an_error_and_changes_no_buffer():
    x, y = np.ones(100, np.float32), np.zeros(100, np.float32)
    with pytest.raises(warpclock.Error, match="scale"), simulate():
        scale[(2,)](x, y, 3.0, 256, BLOCK=128)
    assert not y.any()


def test_cpu_tensors_are_buffers():
    torch = pytest.importorskip("torch")
    x, y = torch.arange(64.0), torch.zeros(80)
    with simulate():
        scale[(1,)](x, y[16:], 2.0, 64, BLOCK=64)
    assert torch.equal(y[16:], 2 * x) and not y[:16].any()
