"""PyTorch as a backend, on the CPU, CUDA or ROCm, through the calls that models make.

Those calls keep their saved statistics to themselves, so cases run without them, and backward goes through
autograd. It is installed as torch.py.
"""

import contextlib
import re
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

import ulpian

__version__ = torch.__version__

# PyTorch has one type of exception for a refusal and for a failure.
REFUSAL = re.compile(
    r"mixed dtype|expected (scalar type|.* to have (the same )?(scalar |d)?type)|dtypes? must be the same"
    r"|must have the same dtype|more than 1 value per channel|2 to 5 dimensions|eps must be"
    r"|must either both be None or neither",
    re.IGNORECASE,
)


@contextlib.contextmanager
def declining() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if REFUSAL.search(str(error)):
            raise ulpian.Unsupported(str(error).splitlines()[0]) from None
        raise


def gradients(y: Tensor, dy: Tensor, *leaves: Tensor | None) -> list[Tensor | None]:
    if dy.dtype != y.dtype:
        raise ulpian.Unsupported("autograd needs dy to have the type of y")
    found = iter(torch.autograd.grad(y, [leaf for leaf in leaves if leaf is not None], dy))
    return [None if leaf is None else next(found) for leaf in leaves]


def leaves(x: Tensor, scale: Tensor | None) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """x, the scale and a bias, each recording its gradient."""
    if scale is None:
        return x.requires_grad_(), None, None
    return x.requires_grad_(), scale.requires_grad_(), torch.zeros_like(scale, requires_grad=True)


def column_sum_contract(op: str, x: Tensor) -> str | None:
    """On the CPU, a thread adds rows one by one (ATen's layer_norm_kernel.cpp and batch_norm_kernel.cpp)."""
    sums_columns = op == "layernorm.bwd" or x.movedim(1, -1).is_contiguous()
    return "chain=serial" if sums_columns and not x.is_cuda else None


@ulpian.kernel("layernorm.fwd")
@declining()
def layer_norm(x: Tensor, eps: float, axis: int, scale: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    return F.layer_norm(x, x.shape[axis:], scale, bias, eps)


@ulpian.kernel("layernorm.bwd", returns=("dx", "dscale", "dbias"), contract=column_sum_contract)
@declining()
def layer_norm_backward(
    x: Tensor, dy: Tensor, eps: float, axis: int, scale: Tensor | None = None
) -> list[Tensor | None]:
    x, scale, bias = leaves(x, scale)
    return gradients(layer_norm(x, eps, axis, scale, bias), dy, x, scale, bias)


@ulpian.kernel("rmsnorm.fwd")
@declining()
def rms_norm(x: Tensor, eps: float, axis: int, scale: Tensor | None = None) -> Tensor:
    return F.rms_norm(x, x.shape[axis:], scale, eps)


@ulpian.kernel("rmsnorm.bwd", returns=("dx", "dscale"))
@declining()
def rms_norm_backward(x: Tensor, dy: Tensor, eps: float, axis: int, scale: Tensor | None = None) -> list[Tensor | None]:
    x, scale, _ = leaves(x, scale)
    return gradients(rms_norm(x, eps, axis, scale), dy, x, scale)


def need_channels(x: Tensor) -> None:
    if x.dim() < 2:
        raise ulpian.Unsupported("batch_norm needs a channel axis")


@ulpian.kernel("batchnorm.infer")
@declining()
def batch_norm_infer(
    x: Tensor, mean: Tensor, var: Tensor, eps: float, scale: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    need_channels(x)
    return F.batch_norm(x, mean, var, scale, bias, training=False, eps=eps)


@ulpian.kernel("batchnorm.train", returns=("y", "next_running_mean", "next_running_var"), contract=column_sum_contract)
@declining()
def batch_norm_train(
    x: Tensor,
    eps: float,
    momentum: float,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    need_channels(x)
    mean, var = (None if old is None else old.clone() for old in (running_mean, running_var))
    return F.batch_norm(x, mean, var, scale, bias, training=True, momentum=momentum, eps=eps), mean, var


@ulpian.kernel("batchnorm.bwd", returns=("dx", "dscale", "dbias"), contract=column_sum_contract)
@declining()
def batch_norm_backward(x: Tensor, dy: Tensor, eps: float, scale: Tensor | None = None) -> list[Tensor | None]:
    x, scale, bias = leaves(x, scale)
    return gradients(batch_norm_train(x, eps, 0.0, scale, bias)[0], dy, x, scale, bias)


MATRIX_PRODUCT = re.compile(r"(?P<batch>\w?)(\w)(\w),(?P=batch)\3(\w)->(?P=batch)\2\4")


def takes_several_steps(eq: str) -> bool:
    """einsum multiplies two factors at a time, after it has summed out the modes that only one of them has."""
    operands, arrow, output = eq.replace("...", "").partition("->")
    terms = [set(term) for term in operands.split(",")]
    kept = set(output) if arrow else {mode for mode in operands if operands.count(mode) == 1}
    return len(terms) > 2 or (len(terms) == 2 and bool((terms[0] ^ terms[1]) - kept))


def float32_precision(on_gpu: bool) -> str:
    """What matrix products may round float32 factors to. Reading `allow_tf32` raises once `fp32_precision` is set."""
    matmul = torch.backends.cuda.matmul if on_gpu else getattr(torch.backends.mkldnn, "matmul", None)
    precision: str | None = getattr(matmul, "fp32_precision", None)
    return precision or ("tf32" if on_gpu and torch.backends.cuda.matmul.allow_tf32 else "ieee")


def product_contract(eq: str, a: Tensor) -> str:
    """From PyTorch's notes on numerical accuracy, and for bfloat16 on the CPU from oneDNN's guide to data types."""
    narrow = a.element_size() == 2
    matmul = torch.backends.cuda.matmul
    if a.is_cuda:
        half = a.dtype == torch.float16
        splits = (
            matmul.allow_fp16_reduced_precision_reduction if half else matmul.allow_bf16_reduced_precision_reduction
        )
        flushes = narrow and "gfx90a" in getattr(torch.cuda.get_device_properties(a.device), "gcnArchName", "")
    else:
        splits, flushes = False, a.dtype == torch.bfloat16
    precision = float32_precision(a.is_cuda) if a.dtype == torch.float32 else None
    relaxations = {
        "intermediate=data": narrow and (splits or takes_several_steps(eq)),
        "flush=all": flushes,
        "tf32": precision == "tf32",
        "inputs=bf16,accumulation=matrix-unit": precision == "bf16",
    }
    return ",".join(text for text, holds in relaxations.items() if holds)


@ulpian.kernel("contraction", contract=product_contract)
@declining()
def contraction(
    eq: str,
    alpha: float,
    beta: float,
    a: Tensor,
    b: Tensor | None = None,
    b2: Tensor | None = None,
    c: Tensor | None = None,
) -> Tensor:
    factors = [factor for factor in (a, b, b2) if factor is not None]
    if len({factor.dtype for factor in factors}) > 1:
        raise ulpian.Unsupported("PyTorch's matrix products take one type")
    modes = MATRIX_PRODUCT.fullmatch(eq)
    if modes and b is not None and c is not None and len(set("".join(modes.groups()))) == a.dim() + 1:
        return (torch.baddbmm if modes["batch"] else torch.addmm)(c, a, b, beta=beta, alpha=alpha)
    if alpha != 1 or beta != 0:
        raise ulpian.Unsupported("einsum has no alpha or beta")
    if a.dtype == torch.float16 and takes_several_steps(eq):
        raise ulpian.Unsupported("einsum keeps each step in float16, which can overflow where the result does not")
    return torch.einsum(eq, *factors)
