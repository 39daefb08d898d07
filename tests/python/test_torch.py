"""PyTorch's tensors, on the CPU and on a GPU."""

import runpy
import types
from pathlib import Path

import pytest

import ulpian

torch = pytest.importorskip("torch")
F = torch.nn.functional
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    torch.manual_seed(0)
    return request.param


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_a_module_is_checked_as_it_is(device, dtype):
    layer = torch.nn.LayerNorm(40, device=device, dtype=dtype)
    x = torch.randn(40, 7, device=device, dtype=dtype, requires_grad=True).T
    tensors = {"x": x, "scale": layer.weight, "bias": layer.bias}
    ulpian.assert_correct("layernorm.fwd", **tensors, y=layer(x))
    assert not ulpian.check("layernorm.fwd", **tensors, y=layer(x), eps=0.1)
    y = ulpian.reference("layernorm.fwd", **tensors).y
    assert (y.dtype, y.device) == (dtype, x.device)
    torch.testing.assert_close(y, layer(x))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_the_default_eps_of_rmsnorm_is_understood(device, dtype):
    layer = torch.nn.RMSNorm(40, device=device, dtype=dtype)
    x = torch.randn(7, 40, device=device, dtype=dtype) * (1e-8 if dtype == torch.float64 else 3e-4)
    ulpian.assert_correct("rmsnorm.fwd", x=x, scale=layer.weight, y=layer(x), eps=layer.eps)


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="PyTorch has no fp32_precision")
@pytest.mark.parametrize(("precision", "contract"), [("tf32", "tf32"), ("ieee", "")])
@pytest.mark.parametrize("is_cuda", [False, True])
def test_the_backend_follows_fp32_precision(monkeypatch, is_cuda, precision, contract):
    backend = runpy.run_path(str(Path(__file__).parents[2] / "backends/python/pytorch.py"))
    monkeypatch.setattr((torch.backends.cuda if is_cuda else torch.backends.mkldnn).matmul, "fp32_precision", precision)
    a = types.SimpleNamespace(is_cuda=is_cuda, dtype=torch.float32, element_size=lambda: 4)
    assert backend["product_contract"]("mk,kn->mn", a) == contract


def test_a_lazily_negated_tensor_has_its_true_values(device):
    x = torch.randn(3, 8, dtype=torch.complex64, device=device).conj().imag
    assert x.is_neg()
    assert ulpian.check("rmsnorm.fwd", x=x, y=F.rms_norm(x, [8], eps=1e-5))


def test_debug_gives_tensors_back(device):
    def unbiased(x, eps):
        return (x - x.mean(-1, keepdim=True)) / (x.var(-1, keepdim=True) + eps).sqrt()

    found = ulpian.debug(unbiased, "layernorm.fwd", x=torch.randn(50, 30, device=device))
    assert found.inputs["x"].device.type == device
    assert found.inputs["x"].numel() <= 3


def test_a_case_runs_on_the_device(device):
    def layer_norm(x, scale, bias, eps):
        assert x.device.type == device
        return F.layer_norm(x, scale.shape, scale, bias, eps)

    ulpian.Case("layernorm.fwd x=5x33 dtype=bf16 pad=3").assert_correct(layer_norm, device=device)


@needs_gpu
def test_work_is_ordered_after_the_current_stream():
    x, y = torch.randn(64, 512, device="cuda"), torch.zeros(64, 512, device="cuda")
    assert not ulpian.check("rmsnorm.fwd", x=x, y=y)
    right = F.rms_norm(x, [512], eps=1e-5)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        y.copy_(right)
        assert ulpian.check("rmsnorm.fwd", x=x, y=y)
        torch.cuda._sleep(200_000_000)
        x.neg_()
        torch.testing.assert_close(ulpian.reference("rmsnorm.fwd", x=x).y, -right)


@needs_gpu
def test_another_library_orders_its_stream_through_dlpack():
    cupy = pytest.importorskip("cupy")
    x, y = cupy.random.randn(64, 512, dtype=cupy.float32), cupy.zeros((64, 512), cupy.float32)
    right = ulpian.reference("rmsnorm.fwd", x=x).y
    assert not ulpian.check("rmsnorm.fwd", x=x, y=y)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(200_000_000)
        y[...] = right
        assert ulpian.check("rmsnorm.fwd", x=x, y=y)


@needs_gpu
def test_tensors_on_two_devices_are_refused():
    with pytest.raises(ValueError, match="y is on the CPU and x is on GPU 0"):
        ulpian.check("rmsnorm.fwd", x=torch.ones(2, 2, device="cuda"), y=torch.ones(2, 2))
