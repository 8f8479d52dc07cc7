"""Views, writes, promotion, hooks and errors of `lucid.torch`: one program in both libraries."""

import copy
import itertools
import operator
import pickle

import numpy as np
import pytest

import lucid.torch
from tests.parity.test_torch_optim import in_both

torch = pytest.importorskip("torch")
KINDS = (RuntimeError, IndexError, TypeError, ValueError, AttributeError, AssertionError)


def noise(t, *shape, grad=False, seed=0):
    values = np.random.default_rng([seed, *shape]).normal(size=shape)
    return t.tensor(values, dtype=t.float32, requires_grad=grad)


def run(t, source):
    """The value of the last statement of a line, or the kind of its exception."""
    x, w = noise(t, 3, 4), noise(t, 3, 4, grad=True, seed=1)
    names = {"t": t, "np": np, "copy": copy, "pickle": pickle, "x": x, "w": w, "y": w * 2}
    names |= {"i": t.tensor([2, 0, 2]), "m": x > 0, "log": [], "z": t.complex(x, x * x)}
    names["grad"] = lambda out: t.autograd.grad((out * out).sum(), w)[0]
    names["unrecorded"] = lambda function: t.no_grad()(function)()
    *statements, last = source.split("; ")
    try:
        exec("\n".join(statements), names)
        return eval(last, names)
    except NotImplementedError:
        raise
    except KINDS as error:
        return next(kind.__name__ for kind in KINDS if isinstance(error, kind))


def lines(text):
    return pytest.mark.parametrize("source", text.strip().splitlines())


@lines("""
x.view(-1)[2:5].zero_(); x
x.t()[1].add_(1); x
x.unbind(1)[2].mul_(2); x.split(2)[1].neg_(); x.chunk(2, 1)[0].abs_(); x
x.diagonal().fill_(7); x.narrow(1, 1, 2).clamp_(0, 1); x
x.flatten().relu_(); x.t().flatten().zero_(); x
x.reshape(4, 3).zero_(); x
x.contiguous() is x, x.float() is x, x.to("cpu") is x, x.flatten(1) is x, x.cpu() is x
x[i].zero_(); x[m].zero_(); x.flip(0).zero_(); x.repeat(1, 1).zero_(); x.clone().zero_(); x
x.sum(()).zero_(); x.roll(0).zero_(); t.cat([x]).zero_(); t.stack([x]).zero_(); x
v = x[:1].expand(3, 4); x.add_(1); v
x.as_strided((2, 2), (1, 4), 1).zero_(); x
v = x.as_strided((3, 3), (1, 1)); x.mul_(2); v
y.as_strided((2, 2), (1, 4), 1).mul_(3); y, grad(y)
grad(y.as_strided((3, 3), (1, 1), 2))
z.real.mul_(2); z.imag[0] = 1; z
z.real = x + 1; z.imag = 2; z
t.view_as_real(z)[..., 1].zero_(); z
t.view_as_complex(x.view(3, 2, 2)).mul_(1j); x
r = t.fft.fft(y).real; r += w; r, grad(r)
x.view(t.int32).zero_(); x
x.t().view(-1)
x.t().is_contiguous(), x.t().stride(), x[1:, ::2].stride(), x[1].storage_offset()
(x.t() * 2).stride(), x.t().clone().stride(), t.zeros_like(x.t()).stride()
x[:, i].stride(), x.index_select(1, i).stride(), x.t().softmax(0).stride()
t.cat([x.t(), x.t()]).stride(), t.stack([x.t(), x.t()], 1).stride()
v = x.t() * 2; v.as_strided((2, 2), v.stride())
x[0]._base.shape, x._base, x[0]._is_view()
a = x.numpy(); a[0] = 1; x.mul_(2); a, x
a = np.ones(3, "f"); v = t.from_numpy(a); v += 1; t.as_tensor(a).mul_(2); t.tensor(a).zero_(); a
v = x[0]; x.t_(); x.unsqueeze_(0); x.mul_(2); v, x
v = x[0]; x.add_(w); v, grad(v)
x[1:] += x[:-1].clone(); x
x.add_(x[0].clone()); x.copy_(x.flip(0)); x
x[:, 1:].copy_(x[:, :-1].clone()); x[0].fill_(True); x[1].copy_(x[2, :1]); x
""")
def test_views(source):
    in_both(lambda t: run(t, source))


@lines("""
y[0] = 1; y[:, 1] *= w[:, 0]; y, grad(y)
y[m] = 0; y[i, i] += 1; y, grad(y)
y[i[:2]] = w[1:]; y[t.tensor([2, -1])] = w[:2] * 5; y, grad(y)
y[i] = w[0] * 3; y.index_put_((i,), w[1]); y, grad(y)
v = y[1]; y.mul_(3); v.add_(w[0]); v, y, grad(y)
x[i[:2]] = w[:2]; x.requires_grad, x.is_leaf, grad(x)
x[0].copy_(w[1]); x.t()[1].add_(w[:, 2]); x, grad(x)
y.masked_fill_(m, 2).clamp_(max=1).relu_(); y, grad(y)
y.index_add_(0, i, w).scatter_add_(1, i[:, None], w[:, :1]); y, grad(y)
y.lerp_(w, 0.3).addcmul_(w, w, value=2).addcdiv_(w, x, value=0.1); y, grad(y)
y.zero_(); y.requires_grad, grad(y + w)
e = y.exp(); e.mul_(2); e, w.grad
e = x * w; x.add_(1); grad(e)
e = x * w; x.data.add_(0); grad(e)
e = y.sigmoid(); e.detach().zero_(); grad(e)
w.add_(1)
w[0] = 1; w
w[0].zero_()
w += 1; w
w.data.mul_(2); w.data[0] = 1; w.detach().add_(1); w, w.requires_grad
unrecorded(lambda: w.sub_(1).clamp_(0, 1)) is w, w, w.is_leaf
unrecorded(lambda: y.mul_(2)); y, grad(y)
w.data = x; x.mul_(2); w, grad(w)
w.data = w.data.double(); (w * w).sum().backward(); w.grad
d = y.detach(); y.add_(w); d
y.detach_(); y.requires_grad, y.grad_fn
i.add_(0.5)
x.addmm_(2, -3, x * 1, t.eye(4)); t.addmm(2, x, 3, x, t.eye(4)), x.addr(2, x[:, 0], x[0])
i.div_(2)
i.mul_(True).floor_divide_(2); i
m.add_(1)
m |= x < -1; m &= ~(x > 1); m
x.add_(x.double()); x
x[0].add_(x)
i[0] = 2.7; m[0] = 2; x[0] = True; i, m, x
x[0] = t.ones(1, 1, 4); x[:, 0] = i; x
x[0] = t.ones(3); x
i.copy_(x[:, 0] * 3); m.copy_(x.round()); i, m
t.add(x, 1, out=x) is x, x
o = t.empty(0); t.mm(x, x.t(), out=o); o
t.add(w, 1, out=x)
""")
def test_writes(source):
    in_both(lambda t: run(t, source))


@lines("""
x[True].shape, x[False].shape, x[None, ..., None].shape, x[()].shape, x[[]].shape
x[[0, 1], [1, 2]], x[[0, 1]], x[:, [True, False, True, True]], x[np.array([1])], x[range(2)]
x[i[0]], x[i[0] :], x[: i[0], i], x[i[:, None], i], x[-1, i - 3], x[i.int()], x[np.int64(1)]
x[None][0, :, i], x[m[:, 0]], x[..., m[0]], x[m[:, 0], 1], x[1:100:2], x[5:]
x[3]
x[0, 0, 0]
x[i + 1]
x[::-1]
x[m[0]]
x[x]
x[1.0]
x["a"]
x[0, 0][0]
grad(w[i]), grad(w[m]), grad(w[i, i]), grad(w[:, i])
""")
def test_indexing(source):
    in_both(lambda t: run(t, source))


@lines("""
y.sum().backward(); g = w.grad; (w * w).sum().backward(); g is w.grad, g
y.sum().backward(); w.grad.zero_(); w.grad.data.add_(1); w.grad *= 3; w.grad
w.grad = x; y.sum().backward(); x
w.grad = x[0]; w.grad
y.retain_grad(); (y * y).sum().backward(); y.grad, y.retains_grad
y.sum().backward(); y.grad
y.backward()
y.backward(x); w.grad
x.sum().backward()
e = (y * y).sum(); e.backward(); e.backward()
e = (y * y).sum(); e.backward(retain_graph=True); e.backward(); w.grad
(w**3).sum().backward(create_graph=True); grad(w.grad)
v = x.requires_grad_(); (v * w).sum().backward(inputs=[v]); v.grad, w.grad
t.autograd.backward([y.sum(), w[0]], [None, x[0]]); w.grad
t.autograd.grad(y.sum(), [w, x.requires_grad_()])
t.autograd.grad(y.sum(), [w, x.requires_grad_()], allow_unused=True)
(w + 0).backward(x); w.grad.zero_(); x
v = x.requires_grad_(); (v + w).sum().backward(); v.grad.zero_(); w.grad
g, = t.autograd.grad(w.sum(), w); (g * 2).requires_grad, g
y.register_hook(lambda g: g * 2); y.register_hook(log.append); y.sum().backward(); log, w.grad
h = w.register_hook(lambda g: g * 0); h.remove(); y.sum().backward(); w.grad
w.register_hook(log.append); (y + w).sum().backward(); w.grad.zero_(); log
w.register_hook(lambda g: g.clamp(-1, 1)); grad(y)
y.register_hook(log.append); y.mul_(3); y.sum().backward(); log
w.register_post_accumulate_grad_hook(lambda p: log.append(p.grad * 1)); y.sum().backward(); log
x.register_hook(print)
w.register_hook(lambda g: g[0]); grad(y)
y.requires_grad = False; y
i.requires_grad_()
w.numpy()
w.is_leaf, y.is_leaf, x.is_leaf, w.grad_fn, w.double().is_leaf, w.long().requires_grad
unrecorded(lambda: (w * 2).requires_grad), unrecorded(lambda: w.to(w.dtype).requires_grad)
(w > 0).requires_grad, t.zeros_like(w).requires_grad, w.new_ones(1).requires_grad
y.sum().backward(); c = copy.deepcopy(w); c.requires_grad, c.grad, c.is_leaf
copy.deepcopy(y)
c = pickle.loads(pickle.dumps(w)); c, c.requires_grad
c = copy.copy(x); c.zero_(); x
a, b = copy.deepcopy([x, x]); a is b
""")
def test_gradients_and_hooks(source):
    in_both(lambda t: run(t, source))


@lines("""
x + x[:, :2]
x @ x
x @ x.t().double()
x.view(5)
x.sum(2)
x.permute(0)
x.size(2)
x.unsqueeze(3)
t.cat([x, x[0]])
t.cat([])
t.stack([x, x[0]])
t.cat(x)
x.item()
bool(x)
float(x)
len(x[0, 0])
i.mean()
-m
m - m
x + "a"
x + None
x == None, x != "a"
t.eq(2, x)
t.maximum(x, None)
x.sum(banana=1)
x.gather(1, x)
x.gather(1, i[:, None] + 5)
x.scatter(1, i[:, None] + 5, 1.0)
x.index_select(0, i + 5)
x.topk(9)
x.hsplit(0)
i // 0
t.zeros(-1)
t.zeros(2.0)
t.tensor([[1], [1, 2]])
t.tensor("a")
t.einsum("ij->ij", x[0])
t.einsum("ij,jk", x, x)
t.einsum("...i, ...i", x, x), t.einsum("ab, cb -> ca", x, y), t.einsum("i,j", x[0], x[1])
t.linalg.cholesky(-t.eye(2))
t.linalg.inv(t.zeros(2, 2))
t.linalg.cholesky(input=t.eye(2))
""")
def test_errors(source):
    in_both(lambda t: run(t, source))


@pytest.mark.parametrize("name", ["add", "mul", "truediv", "floordiv", "pow", "lt", "eq"])
def test_promotion(name):
    def program(t):
        kinds = t.bool, t.uint8, t.int32, t.int64, t.float16, t.float32, t.float64
        tensors = [t.ones(shape, dtype=kind) for kind in kinds for shape in [(), (2,)]]
        pairs = [*itertools.product(tensors, [*tensors, True, 2, 2.5])]
        pairs += itertools.product([2, 2.5], tensors)
        # PyTorch lacks some of the operators on booleans alone.
        pairs = [(a, b) for a, b in pairs if t.result_type(a, b) != t.bool]
        return [str(getattr(operator, name)(a, b).dtype) for a, b in pairs]

    in_both(program)


def test_function_with_several_results_and_second_derivatives():
    def program(t):
        class Powers(t.autograd.Function):
            @staticmethod
            def forward(ctx, x, scale, other):
                cube, rank = x**3 * scale, x.argsort()
                ctx.save_for_backward(x, cube)
                ctx.mark_non_differentiable(rank)
                ctx.scale = scale
                return cube, "text", rank, x * other

            @staticmethod
            def backward(ctx, grad, _, __, unused):
                x, cube = ctx.saved_tensors
                seen.append([ctx.needs_input_grad, unused])
                return grad * 3 * cube / x, None, None

        seen, w = [], noise(t, 4, grad=True)
        cube, text, rank, _ = Powers.apply(w, 2.0, noise(t, 4))
        (slope,) = t.autograd.grad(cube.sum(), w, create_graph=True)
        slope.sum().backward()
        return cube, text, rank, rank.requires_grad, slope, w.grad, seen

    in_both(program)


def test_function_that_writes_to_its_argument():
    def program(t):
        class Double(t.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.mark_dirty(x)
                return x.mul_(2)

            @staticmethod
            def backward(ctx, grad):
                return grad * 5

        w = noise(t, 2, 3, grad=True)
        y = w + 1
        row = y[0]
        is_same = Double.apply(row) is row
        y.sum().backward()
        return is_same, y, w.grad

    in_both(program)


@lines("""
z.real[0] = w[0]
x[:1].expand(3, 4)[0] = 1
t.nn.functional.conv2d(x.view(1, 3, 2, 2), t.ones(2, 3, 1, 1)).as_strided((2,), (1,))
y.grad_fn.register_hook(print)
x._version
z.sinc()
t.logaddexp(z, z)
t.special.legendre_polynomial_p(x, 10**9)
x.to(t.float8_e5m2)
""")
def test_refusals(source):
    with pytest.raises(NotImplementedError, match="not supported"):
        run(lucid.torch, f"{source}; None")
