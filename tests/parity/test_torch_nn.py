"""`lucid.torch.nn` against PyTorch: the same expression, weights and inputs in both."""

import inspect
import warnings

import numpy as np
import pytest

import lucid.torch as ours

theirs = pytest.importorskip("torch")

X, SEQ, IMG, VOL = "f(4, 6)", "f(3, 4, 9)", "f(2, 4, 8, 7)", "f(2, 4, 5, 6, 5)"
BY_AXES = {1: SEQ, 2: IMG, 3: VOL}
TOKENS, MEMORY = "f(5, 3, 8)", "f(4, 3, 8)"
PADDING = "t([[False] * 5, [False] * 3 + [True] * 2, [False] * 4 + [True]])"
CAUSAL = "nn.Transformer.generate_square_subsequent_mask(5)"
PACK = "rnn.pack_padded_sequence(f(5, 3, 8), [2, 5, 3], enforce_sorted=False)"
PROBS, SIGNS, LABELS = "f(4, 6).sigmoid()", "t([1.0, -1, -1, 1])", "t([0, 5, 2, 2])"
WORDS = "t([[1, 2, 0], [4, 2, 2]])"

ELEMENTWISE = """
    ReLU() ReLU6() LeakyReLU(0.2) RReLU().eval() Threshold(0.1,3) Hardtanh(-0.5,0.4) ELU(0.7)
    CELU(0.7) SELU() SiLU() Mish() Hardsigmoid() Hardswish() Sigmoid() LogSigmoid() Tanh()
    Tanhshrink() Softsign() GELU() GELU('tanh') GLU() Softplus(2,1) Hardshrink() Softshrink(0.3)
    Softmax(1) Softmin(0) LogSoftmax(-1) PReLU() PReLU(6) Identity(3) Dropout(0) Dropout().eval()
    Dropout(1) AlphaDropout().eval() Linear(6,3) Linear(6,3,False) LazyLinear(3) LayerNorm(6)
    LayerNorm([4,6],bias=False) LayerNorm(6,elementwise_affine=False) RMSNorm(6) BatchNorm1d(6)
    Unflatten(1,(2,3))
"""
ON_IMAGES = """
    Softmax2d() Flatten() GroupNorm(2,4) GroupNorm(2,4,bias=False) LocalResponseNorm(3,0.1)
    PixelShuffle(2) ChannelShuffle(2) Unfold(3,1,1,2) Upsample(scale_factor=2)
    SyncBatchNorm(4).eval() Upsample((5,9),mode='bicubic') UpsamplingBilinear2d(5)
    UpsamplingNearest2d(scale_factor=1.5) BatchNorm2d(4,momentum=None) BatchNorm2d(4,affine=False)
    BatchNorm2d(4).eval() BatchNorm2d(4,track_running_stats=False).eval()
    InstanceNorm2d(4,1e-3,0.2,True,True) Conv2d(4,6,(2,3),padding='same',dilation=(1,2))
    Conv2d(4,6,2,padding='same',padding_mode='reflect')
    Conv2d(4,6,3,2,(1,2),padding_mode='circular') Dropout2d(1)
    FractionalMaxPool2d(2,3,_random_samples=t(np.full((2,4,2),0.3,'f')))
"""
FOR_ALL_AXES = """
    Conv#d(4,6,3,2,1,groups=2) ConvTranspose#d(4,6,3,2,1,1,bias=False) LazyConv#d(3,2)
    LazyConvTranspose#d(3,2) BatchNorm#d(4) LazyBatchNorm#d() InstanceNorm#d(4) LazyInstanceNorm#d()
    MaxPool#d(3,2,1) MaxPool#d(2,return_indices=True,ceil_mode=True) AvgPool#d(3,2,1,True,False)
    LPPool#d(2,2) AdaptiveAvgPool#d(3) AdaptiveMaxPool#d(3,True) ZeroPad#d(1) ConstantPad#d(2,0.5)
    ReflectionPad#d(2) ReplicationPad#d(1) CircularPad#d(2)
"""
RECURRENT = """
    RNN(8,6) RNN(8,6,2,'relu',bias=False) GRU(8,6,2,bidirectional=True) LSTM(8,6,batch_first=True)
    LSTM(8,6,2,bidirectional=True,proj_size=4) LSTM(8,6,2,dropout=0.5).eval()
"""
BLOCK = (
    "nn.Conv2d(4, 6, 3), nn.BatchNorm2d(6), nn.ReLU(True), nn.Conv2d(6, 2, 1), nn.BatchNorm2d(2)"
)
ENCODER = "nn.TransformerEncoderLayer(8, 2, 12, 0.0, batch_first=True)"

# Each row makes a module, and then the arguments for it.
ROWS = [
    *[(module, X) for module in ELEMENTWISE.split()],
    *[(module, IMG) for module in ON_IMAGES.split()],
    *[(m.replace("#", str(n)), x) for m in FOR_ALL_AXES.split() for n, x in BY_AXES.items()],
    *[(module, x) for module in RECURRENT.split() for x in (TOKENS, "f(5, 8)", PACK)],
    *[(f"{name}(6, 5)", x) for name in ("RNNCell", "GRUCell", "LSTMCell") for x in (X, "f(6)")],
    *[(f"{name}Loss()", f"{X}, {X}") for name in ("L1", "MSE", "SmoothL1", "Huber")],
    ("LSTM(8, 6, 2, proj_size=4)", f"{PACK}, (f(2, 3, 4), f(2, 3, 6))"),
    ("GRU(8, 6)", "f(5, 8), f(1, 6)"),
    ("LSTMCell(6, 5, False)", f"{X}, (f(4, 5), f(4, 5))"),
    ("SoftMarginLoss()", f"f(4), {SIGNS}"),
    ("ReLU(True)", f"{X} * 2"),
    ("InstanceNorm2d(2, affine=True)", "f(2, 4, 5)"),
    ("ConvTranspose2d(4, 3, 3, 2)", f"{IMG}, (18, 15)"),
    ("MaxUnpool2d(2)", f"*F.max_pool2d({IMG}, 2, return_indices=True), (8, 7)"),
    ("PixelUnshuffle(2)", "f(2, 1, 4, 6)"),
    ("Fold((4, 5), 2)", "f(2, 8, 12)"),
    ("Bilinear(6, 6, 3)", f"{X}, {X}"),
    ("CosineSimilarity()", f"{X}, {X}"),
    ("PairwiseDistance(3)", f"{X}, {X}"),
    ("Embedding(5, 3, -3)", WORDS),
    ("Embedding(5, 3, max_norm=0.5, scale_grad_by_freq=True)", WORDS),
    ("Embedding(5, 3, sparse=True)", WORDS),
    ("EmbeddingBag(5, 3, padding_idx=2)", WORDS),
    ("EmbeddingBag(5, 3, mode='sum')", "t([1, 2, 4, 4]), t([0, 1, 1]), f(4)"),
    ("AdaptiveLogSoftmaxWithLoss(6, 6, [2, 4], 1.5)", f"{X}, {LABELS}"),
    (f"Sequential({BLOCK})", IMG),
    (f"Sequential({BLOCK}).eval()", IMG),
    ("DataParallel(nn.Linear(6, 2))", X),
    ("MultiheadAttention(8, 2)", f"*[{TOKENS}] * 3, {PADDING}"),
    ("MultiheadAttention(8, 2)", f"*[{TOKENS}] * 3, None, False, {CAUSAL}, is_causal=True"),
    ("MultiheadAttention(8, 2, bias=False)", "f(5, 8), f(4, 8), f(4, 8), attn_mask=f(2, 5, 4)"),
    (
        "MultiheadAttention(8, 2, 0, True, True, True, 3, 5, True)",
        "f(3, 2, 8), f(3, 5, 3), f(3, 5, 5), " + PADDING,
    ),
    ("TransformerEncoderLayer(8, 2, 12, 0.0)", f"{TOKENS}, {CAUSAL} < 0, {PADDING}"),
    ("TransformerEncoderLayer(8, 2, 12, 0.0, 'gelu', norm_first=True, bias=False)", "f(5, 8)"),
    ("TransformerDecoderLayer(8, 2, 12, 0.0, nn.ReLU())", f"{TOKENS}, {MEMORY}, {CAUSAL}"),
    (f"TransformerEncoder({ENCODER}, 2)", f"f(3, 5, 8), {CAUSAL}"),
    (
        f"TransformerEncoder({ENCODER}, 2).eval().requires_grad_(False)",
        f"f(3, 5, 8).detach(), None, {PADDING}",
    ),
    ("Transformer(8, 2, 1, 2, 12, 0.0)", f"{MEMORY}, {TOKENS}, tgt_mask={CAUSAL}"),
    ("KLDivLoss(reduction='batchmean')", f"{X}, {PROBS}"),
    ("BCELoss(t([1.0, 2, 3, 4, 5, 6]))", f"{PROBS}, {PROBS}.detach()"),
    ("BCEWithLogitsLoss(pos_weight=t([2.0]), reduction='none')", f"{X}, {PROBS}"),
    (
        "CrossEntropyLoss(t([1.0, 2, 3, 4, 5, 6]), ignore_index=5, label_smoothing=0.1)",
        f"{X}, {LABELS}",
    ),
    ("NLLLoss(size_average=False)", f"{X}, {LABELS}"),
    ("CTCLoss()", "f(6, 2, 4).log_softmax(2), t([[1, 2], [3, 3]]), [6, 5], [2, 2]"),
    ("PoissonNLLLoss(full=True)", f"{X}, {PROBS} * 3"),
    ("GaussianNLLLoss(full=True)", f"{X}, {X}, {PROBS}"),
    ("MultiLabelSoftMarginLoss()", f"{X}, {PROBS}"),
    ("MultiMarginLoss(2, 0.5)", f"{X}, {LABELS}"),
    ("MultiLabelMarginLoss()", "f(2, 4), t([[3, 0, -1, 1], [1, -1, 0, 0]])"),
    ("MarginRankingLoss(0.2)", f"f(4), f(4), {SIGNS}"),
    ("HingeEmbeddingLoss()", f"f(4), {SIGNS}"),
    ("CosineEmbeddingLoss(-0.2)", f"{X}, {X}, {SIGNS}"),
    ("TripletMarginLoss(swap=True)", f"{X}, {X}, {X}"),
    ("TripletMarginWithDistanceLoss(distance_function=nn.CosineSimilarity())", f"{X}, {X}, {X}"),
    *[
        (f"utils.{place}{norm}", IMG)
        for place in ("", "parametrizations.")
        for norm in (
            "weight_norm(nn.Conv2d(4, 3, 2))",
            "weight_norm(nn.Linear(7, 3), dim=None)",
            "spectral_norm(nn.ConvTranspose2d(4, 3, 2))",
            "spectral_norm(nn.Linear(7, 3)).eval()",
        )
    ],
    ("utils.weight_norm(nn.GRU(8, 6), 'weight_hh_l0')", TOKENS),
    *[
        (f"utils.parametrizations.orthogonal(nn.Linear(6, {size}), orthogonal_map={kind!r})", X)
        for size, kind in ((6, None), (3, None), (8, "cayley"), (4, "matrix_exp"))
    ],
]


class Run:
    """A row's expressions, evaluated in one library."""

    def __init__(self, torch):
        self.torch, self.leaves, self.numbers = torch, [], np.random.default_rng(0)

    def noise(self, *shape):
        return self.torch.tensor(self.numbers.standard_normal(shape, np.float32))

    def leaf(self, *shape):
        self.leaves.append(self.noise(*shape).requires_grad_())
        return self.leaves[-1]

    def evaluate(self, text, **names):
        nn = self.torch.nn
        names |= {"nn": nn, "F": nn.functional, "rnn": nn.utils.rnn, "np": np}
        return eval(text, names | {"f": self.leaf, "t": self.torch.tensor})

    def results(self, module, arguments):
        """The outputs, all gradients, and the state afterwards."""
        outputs = flattened(self.evaluate(f"module({arguments})", module=module))
        if terms := [(x * self.noise(*x.shape)).sum() for x in outputs if x.requires_grad]:
            sum(terms).backward()
        found = {f"output {number}": x for number, x in enumerate(outputs)}
        for name, x in (*enumerate(self.leaves), *module.named_parameters()):
            found[f"gradient of {name}"] = (
                x.grad.to_dense() if x.grad is not None and x.grad.is_sparse else x.grad
            )
        found |= module.state_dict()
        return {name: x.detach().numpy() for name, x in found.items() if x is not None}


def flattened(value):
    if isinstance(value, tuple):
        return [x for part in value for x in flattened(part)]
    return [] if value is None else [value]


@pytest.fixture(autouse=True)
def without_their_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@pytest.mark.parametrize(("made", "arguments"), ROWS)
def test_module(made, arguments):
    theirs.manual_seed(0)
    own, other = (Run(torch).evaluate(f"nn.{made}") for torch in (ours, theirs))
    assert repr(own) == repr(other)
    for torch, module in (ours, own), (theirs, other):
        if "Lazy" in made:
            Run(torch).evaluate(f"module({arguments})", module=module)
    for name, x in other.state_dict().items():  # Away from ones and zeros, which hide faults.
        if x.is_floating_point() and "orthogonal" not in made and "random" not in name:
            x += theirs.rand_like(x) / 4
        elif name.endswith("original"):
            x += theirs.rand_like(x).fill_diagonal_(0) / 4
    own.load_state_dict({k: ours.tensor(x.numpy()) for k, x in other.state_dict().items()})
    found, expected = Run(ours).results(own, arguments), Run(theirs).results(other, arguments)
    assert list(found) == list(expected)
    for name, x in expected.items():
        scale = max(np.abs(x).max(initial=0), 1)
        np.testing.assert_allclose(found[name], x, 0, 5e-5 * scale, err_msg=name, strict=True)
    assert repr(own) == repr(other)


def test_every_module_has_a_row():
    written = " ".join(made for made, _ in ROWS)
    without = {name for name in ours.nn.modules.__all__ if name not in written}
    containers = {"Module", "ModuleDict", "ModuleList", "ParameterDict", "ParameterList"}
    random = {"Dropout1d", "Dropout3d", "FeatureAlphaDropout", "FractionalMaxPool3d"}
    assert without - containers - random == {
        "MaxUnpool1d",
        "MaxUnpool3d",
        "NLLLoss2d",
        "RNNBase",
        "RNNCellBase",
    }


@pytest.mark.parametrize("method", ["__init__", "forward"])
def test_arguments_have_the_same_names_order_and_defaults(method):
    def arguments(torch, name):
        found = inspect.signature(getattr(getattr(torch.nn, name), method)).parameters.values()
        if not any(x.kind is x.VAR_POSITIONAL for x in found):
            return [(x.name, getattr(x.default, "__name__", x.default)) for x in found]

    for name in ours.nn.modules.__all__:
        own, other = arguments(ours, name), arguments(theirs, name)
        if own and other:
            assert own == other[: len(own)], name
            assert [extra for extra, _ in other[len(own) :]] in ([], ["min_value", "max_value"])


INITIALISED = """
    Linear(200,300) Bilinear(30,20,300) Conv2d(40,300,3,groups=2) ConvTranspose1d(40,300,3)
    Embedding(200,50,0) LSTM(40,100) GRUCell(40,100) MultiheadAttention(300,2,add_bias_kv=True)
    MultiheadAttention(100,2,kdim=30) Transformer(256,2,1,1,256) BatchNorm1d(9) PReLU(3)
"""
FILLS = """
    uniform_(w,1,3) normal_(w,1,3) trunc_normal_(w,1,2,0,4) trunc_normal_(w,0,1,3,5) ones_(w)
    xavier_uniform_(w,2) xavier_normal_(w) kaiming_uniform_(w,1,'fan_out') orthogonal_(w,3)
    zeros_(w) kaiming_normal_(w,nonlinearity='tanh') dirac_(w,2) eye_(w[:,:,0])
    sparse_(w[:,:,0],0.7,1)
"""


def assert_drawn_alike(own, other, name):
    own, other = own.detach().numpy(), other.detach().numpy()
    shares = [0.1, 0.3, 0.5, 0.7, 0.9]
    slack = 12 * other.std() / other.size**0.5
    np.testing.assert_allclose(
        np.quantile(own, shares), np.quantile(other, shares), 0, slack, err_msg=name
    )


@pytest.mark.parametrize("made", INITIALISED.split())
def test_initial_values(made):
    ours.manual_seed(0), theirs.manual_seed(0)
    own, other = (Run(torch).evaluate(f"nn.{made}").state_dict() for torch in (ours, theirs))
    for name in other:
        assert_drawn_alike(own[name], other[name], name)


@pytest.mark.parametrize("fill", FILLS.split())
def test_init(fill):
    ours.manual_seed(0), theirs.manual_seed(0)
    own, other = (
        Run(torch).evaluate(f"nn.init.{fill}", w=torch.nn.Parameter(torch.zeros(200, 100, 3)))
        for torch in (ours, theirs)
    )
    assert_drawn_alike(own, other, fill)
    if fill.startswith(("dirac", "eye")):
        np.testing.assert_array_equal(own.detach().numpy(), other.detach().numpy())
