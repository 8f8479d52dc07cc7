"""The losses and samplers of VAE, DDPM and NCSN against their formulas, and toy tasks."""

import numpy as np
import pytest
from lucid.models.imggen import DDPM, NCSN, VAE, DiffusionUNet, GaussianDiffuser

import lucid
from lucid import models, nn
from tests.models.legacy import filled, legacy_shapes
from tests.support import assert_close, check_gradients, leaf, noise

BETAS = np.linspace(1e-4, 0.02, 1000)
SHARES = np.cumprod(1 - BETAS)
# Two pictures of 4 × 4: a bright left half, and a bright top half.
LEFT = np.tile(np.float32([1, 1, 0, 0]), (4, 1))
PICTURES = np.stack([LEFT, LEFT.T])[:, None]


def train(model, loss, steps, lr):
    optimizer = lucid.optim.Adam(model.parameters(), lr)
    schedule = lucid.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        schedule.step()


def assert_are_the_pictures(samples, pictures):
    errors = np.abs(samples.data[:, None] - pictures).mean((2, 3, 4)) / np.ptp(pictures)
    assert np.mean(errors.min(1) < 0.1) > 0.8
    assert 0.2 < errors.argmin(1).mean() < 0.8


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def two_level_vae(with_priors=True, **options):
    encoders = [nn.Linear(3, 4), nn.Linear(2, 2)]
    decoders = [nn.Sequential(nn.Linear(2, 3), nn.Sigmoid()), nn.Linear(1, 2)]
    priors = [nn.Linear(1, 4)] if with_priors else None
    return VAE(encoders, decoders, priors, **options).to(lucid.Float64)


def kl(mean, log_variance, prior_mean=0, prior_log_variance=0):
    q, p = np.exp(log_variance), np.exp(prior_log_variance)
    return (0.5 * (np.log(p / q) + (q + (mean - prior_mean) ** 2) / p - 1)).sum(1).mean()


@pytest.mark.parametrize(
    ("kind", "with_priors", "mean"), [("mse", True, True), ("bce", False, False)]
)
def test_vae_loss(kind, with_priors, mean):
    vae = two_level_vae(with_priors, reconstruction_loss=kind, kl_weight=0.3, hierarchical_kl=mean)
    x = abs(noise(0, 5, 3))
    recon, mus, logvars, zs = vae(x)
    assert_close(recon, vae.decoders[0](vae.decoders[1](zs[1])))
    assert_close(lucid.concatenate([mus[1], logvars[1]], 1), vae.encoders[1](zs[0]))
    prior = np.split(vae.priors[0](zs[1]).data, 2, 1) if with_priors else ()
    levels = kl(mus[0].data, logvars[0].data, *prior) + kl(mus[1].data, logvars[1].data)
    p, weighted = recon.data, 0.3 * levels / (2 if mean else 1)
    error = np.mean((p - x) ** 2 if kind == "mse" else -np.log(p**x * (1 - p) ** (1 - x)))
    losses = vae.get_loss(x, recon, mus, logvars, zs)
    assert [loss.item() for loss in losses] == pytest.approx([error + weighted, error, weighted])


def test_vae_gradients_pass_through_the_draws():
    vae, x = two_level_vae(), noise(0, 5, 3)

    def loss():
        lucid.random.seed(0)
        return vae.get_loss(x, *vae(x))[0]

    check_gradients(loss, *vae.parameters())


def test_vae_draws_with_the_given_moments():
    z = two_level_vae().reparameterize(lucid.full((20000,), 3.0), lucid.full((20000,), np.log(4)))
    assert (z.data.mean(), z.data.std()) == pytest.approx((3, 2), abs=0.05)


def test_vae_schedule_counts_only_the_losses_that_it_gave():
    vae, x = two_level_vae(beta_schedule=lambda step: step / 4), noise(0, 5, 3)
    assert vae.get_loss(x, *vae(x))[2].item() == 0
    with pytest.raises(ValueError, match=r"recon must have shape \(5, 1\), got \(5, 3\)"):
        vae.get_loss(x[:, :1], *vae(x))
    assert vae.current_beta() == 0.25


def test_vae_learns_two_pictures():
    encoder = nn.Sequential(nn.Flatten(), nn.Linear(16, 2))
    layers = nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 16), nn.Sigmoid()
    decoder = nn.Sequential(*layers, Calls(lambda x: x.reshape(-1, 1, 4, 4)))
    vae, x = VAE([encoder], [decoder], None, "bce", 1 / 16), np.tile(PICTURES, (32, 1, 1, 1))
    train(vae, lambda: vae.get_loss(x, *vae(x))[0], 300, 0.05)
    assert_are_the_pictures(vae.sample(200, 1), PICTURES)
    assert vae.training


def test_adding_noise():
    x, eps, t = noise(0, 3, 2, 2), noise(1, 3, 2, 2), np.array([0, 400, 999])
    share = SHARES[t, None, None]
    expected = np.sqrt(share) * x + np.sqrt(1 - share) * eps
    assert_close(GaussianDiffuser().add_noise(x, t, eps), expected, 1e-7)
    noisy = GaussianDiffuser().add_noise(x.astype("float32"), t, eps.astype("float32"))
    assert noisy.dtype == lucid.Float32
    assert set(GaussianDiffuser(3).sample_timesteps(100).tolist()) == {0, 1, 2}


@pytest.mark.parametrize("clip", [False, True])
def test_a_reverse_step_draws_from_the_posterior(clip):
    x, eps, t = 2 * noise(0, 4, 5), noise(1, 4, 5), np.array([0, 1, 400, 999])
    beta, share, before = BETAS[t, None], SHARES[t, None], np.append(1, SHARES)[t, None]
    clean = (x - np.sqrt(1 - share) * eps) / np.sqrt(share)
    clean = clean.clip(0, 1) if clip else clean
    mean = (np.sqrt(before) * beta * clean + np.sqrt(1 - beta) * (1 - before) * x) / (1 - share)
    draw = lucid.random.randn(4, 5, dtype=lucid.Float64).data
    lucid.random.seed(0)
    stepped = GaussianDiffuser().denoise(lambda x, t: eps, x, t, clip)
    assert_close(stepped, mean + np.sqrt(beta * (1 - before) / (1 - share)) * draw, 1e-6)


def test_ddpm_with_the_true_noise_has_no_loss():
    def true_noise(x, t):
        share = SHARES[t.data].reshape(-1, 1, 1, 1)
        return (x - np.sqrt(share) * PICTURES) / np.sqrt(1 - share)

    assert DDPM(Calls(true_noise), 4, 1)(PICTURES).item() < 1e-9
    blind = DDPM(Calls(lambda x, t: 0 * x), 4, 1)
    assert blind.get_loss(np.zeros((500, 1, 4, 4))).item() == pytest.approx(1, abs=0.05)


def test_ddpm_with_the_best_estimate_draws_normal_data():
    def best_noise(x, t):
        assert not (model.training or lucid.grad_enabled())
        share = float(SHARES[t.data[0]])
        return (x - 2 * share**0.5) * ((1 - share) ** 0.5 / (0.25 * share + 1 - share))

    model = DDPM(Calls(best_noise), 4, 2, clip_denoised=False)
    samples = model.sample(100).data
    assert samples.shape == (100, 2, 4, 4)
    assert (samples.mean(), samples.std()) == pytest.approx((2, 0.5), abs=0.03)
    assert model.training


@pytest.mark.parametrize("sides", [(1, 2), (7, 10)])
def test_the_unet_takes_any_size(sides):
    unet = DiffusionUNet(1, 8, (4, 4, 4), 1, groups=1).eval()
    x = noise(0, 2, 1, *sides, dtype="float32")
    assert unet(x, [3, 70]).shape == x.shape
    assert_close(unet(x, [3, 70])[1:], unet(x[1:], [70]), 1e-4)


def test_the_unets_gradient():
    unet = DiffusionUNet(1, 3, (4, 4), 1, groups=2).to(lucid.Float64).eval()
    x = leaf(noise(0, 1, 1, 3, 3))
    check_gradients(lambda: unet(x, [5]), x, unet.time_embedding.linear_1.bias)


def test_ddpm_has_the_papers_unet_and_refuses_lucid_dls(weightless):
    assert DDPM().parameter_size == 35_746_307
    with pytest.raises(ValueError, match=r"saved by lucid-dl.*sigmoid"):
        DDPM().load_state_dict({key: np.zeros(1) for key, _ in legacy_shapes()["DDPM"]})


def test_lucid_dls_file_loads_into_a_ddpm_with_the_users_own_model():
    model = DDPM(nn.Linear(1, 1), timesteps=3)
    names = "betas", "alphas", "alphas_cumprod", "alphas_cumprod_prev", "posterior_var"
    state = {f"diffuser.{name}": np.array([0.125, 0.25, 0.5]) for name in names}
    model.load_state_dict(state | {"model.weight": [[2.0]], "model.bias": [3.0]})
    assert model.diffuser.betas.tolist() == [0.125, 0.25, 0.5]
    assert model.diffuser.clip_range.tolist() == [0, 1]


def test_a_published_unet_brings_its_range_of_pixels():
    source, model = DiffusionUNet(1, 4, [4], 1), DDPM(DiffusionUNet(1, 4, [4], 1), 4, 1)
    state = {key.replace(".query.", ".to_q."): x for key, x in source.state_dict().items()}
    model.load_state_dict(state)
    assert model.diffuser.clip_range.tolist() == [-1, 1]
    assert_close(model.model.eval()(PICTURES, [1, 2]), source.eval()(PICTURES, [1, 2]), 0)


def test_ddpm_learns_two_pictures():
    unet = DiffusionUNet(1, 4, [16], 1, 0.0, 2)
    model = DDPM(unet, 4, 1, diffuser=GaussianDiffuser(20, 0.01, 0.5))
    train(model, lambda: model(np.tile(PICTURES, (16, 1, 1, 1))), 200, 0.01)
    samples = model.sample(50)
    assert_are_the_pictures(samples, PICTURES)
    assert 0 <= samples.data.min() <= samples.data.max() <= 1


def test_ncsn_has_lucid_dls_keys(weightless):
    model, state = NCSN(), {key: np.broadcast_to(0, x) for key, x in legacy_shapes()["NCSN"]}
    assert model.parameter_size == 12_471_555
    expected = {key: x.shape for key, x in model.state_dict(keep_vars=True).items()}
    assert {key: x.shape for key, x in model._translate_state(state).items()} == expected


def test_ncsn_has_lucid_dls_scores_in_either_mode():
    """The figures are from its training mode, with max pooling that ignores the padding."""
    model = NCSN(3, 2, 3, (1, 2, 1, 3)).to(lucid.Float64)
    model.load_state_dict(filled((key, x.shape) for key, x in model.named_parameters()), False)
    x, expected = (
        2 * noise(0, 2, 3, 6, 7),
        [[-5.854131, -10.057176, -8.525646], [-0.205556, 0.946136, -0.586218]],
    )
    for mode in True, False:
        assert_close(model.train(mode)(x, [1, 0])[:, :, 2, 3], expected, 1e-6)


class ExactNCSN(NCSN):
    """Knows the score of pixels that are normal with this mean and variance."""

    def __init__(self, mean, variance):
        super().__init__(1, 1, 5)
        self.moments = mean, variance
        self.set_sigmas(NCSN.make_sigmas(1, 1 / 16, 5))

    def forward(self, x, labels):
        return (self.moments[0] - x) / (self.moments[1] + self.sigmas[labels] ** 2).reshape(
            -1, 1, 1, 1
        )


def test_ncsn_loss():
    assert ExactNCSN(0, 0).sigmas.tolist() == [1, 0.5, 0.25, 0.125, 0.0625]
    x = lucid.full((400, 1, 4, 4), 0.5)
    loss, labels = ExactNCSN(0.5, 0).get_loss(x)
    assert loss.item() < 1e-8
    assert set(labels.tolist()) == {0, 1, 2, 3, 4}
    assert ExactNCSN(0, np.inf).get_loss(x)[0].item() == pytest.approx(16, rel=0.05)


def test_langevin_dynamics_reach_the_data(capsys):
    samples = ExactNCSN(2, 0.04).sample(200, 4, 1, 40, 1e-3, False, init_dist="normal").data
    assert (samples.mean(), samples.var()) == pytest.approx((2, 0.04 + 1 / 256), rel=0.1)
    assert capsys.readouterr().err.count("\n") == 5
    point, start = ExactNCSN(0.5, 0), lucid.zeros(2, 1, 4, 4)
    assert_close(point.sample(2, 4, 1, 1, 1e-4, True, True, start, verbose=False), start + 0.5)
    assert ExactNCSN(2, 0).sample(9, 4, 1, 5, 1e-3, verbose=False).data.max() == 1
    assert not start.any()
    assert capsys.readouterr().err == ""


@pytest.mark.slow
def test_ncsn_learns_two_pictures():
    model, pictures = NCSN(1, 8, 4, (1, 1, 1, 1)), 2 * PICTURES - 1
    model.set_sigmas(NCSN.make_sigmas(2, 0.25, 4))
    train(model, lambda: model.get_loss(np.tile(pictures, (16, 1, 1, 1)))[0], 400, 0.01)
    samples = model.sample(50, 4, 1, 20, 0.01, False, True, verbose=False)
    assert_are_the_pictures(samples, pictures)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: VAE([nn.ReLU()], [], None), "decoders must be a list of 1"),
        (lambda: VAE([nn.ReLU()], [nn.ReLU()], None, "l1"), "reconstruction_loss must be one of"),
        (lambda: VAE([nn.ReLU()], [nn.ReLU()], None)(np.ones((2, 3))), r"encoders\[0\] must give"),
        (lambda: two_level_vae().decode(lucid.ones(2, 1)), "zs must be a list of tensors"),
        (lambda: DDPM(nn.ReLU(), diffuser=nn.ReLU()), "diffuser must have a method"),
        (lambda: DDPM(nn.ReLU())(PICTURES), r"x must have shape \(N, 3, H, W\)"),
        (lambda: DDPM(nn.ReLU(), 4, 1)(PICTURES.astype("uint8")), "x must hold floats"),
        (lambda: DDPM(Calls(lambda x, t: x[:1]), 4, 1)(PICTURES), "model's output must have shape"),
        (lambda: GaussianDiffuser(5).add_noise(PICTURES, [0, -1], PICTURES), "0 to 4, got -1"),
        (lambda: GaussianDiffuser(clip_range=(1, 0)), "clip_range must rise"),
        (lambda: models.NCSN(1, 1, 2)(PICTURES, [0, 2]), "labels must be from 0 to 1, got 2"),
        (lambda: NCSN(1, 1, 2).set_sigmas([1, 0]), r"sigmas\[1\] must be in"),
        (lambda: NCSN(1, 1, 2).set_sigmas([1]), r"sigmas must have shape \(2,\)"),
        (lambda: NCSN.make_sigmas(0.1, 1, 3), "sigma_begin must be above sigma_end"),
        (lambda: NCSN(1, 1).sample(1, 4, 3, 1, 0.1), "in_channels must be the model's 1, got 3"),
    ],
)
def test_errors_name_the_argument(call, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        call()
