"""The variational autoencoder (Kingma and Welling, 2014), with one or more levels of latents."""

from collections.abc import Callable, Sequence

from lucid import nn, random
from lucid._base.checks import check_choice, check_flag, check_int, check_number
from lucid._functions.creation import zeros
from lucid._tensor import Tensor, beside, check_tensor
from lucid.models._blocks import check_count, check_counts
from lucid.models._generator_checks import check_shape
from lucid.models._settings import listed
from lucid.nn import functional as F
from lucid.nn._inference import inference
from lucid.nn._module import check_module

__all__ = ["VAE"]

_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mse": F.mse_loss,
    "bce": F.binary_cross_entropy,
}


def _mean_and_log_variance(name: str, joined: Tensor) -> tuple[Tensor, Tensor]:
    if check_tensor(f"the output of {name}", joined).ndim < 2 or joined.shape[1] % 2:
        raise ValueError(
            f"VAE: {name} must give a mean and a log variance joined on axis 1, which makes its "
            f"size even, got shape {joined.shape}"
        )
    mean, log_variance = joined.chunk(2, 1)
    return mean, log_variance


class VAE(nn.Module):
    """Encodes into a chain of normal latents, and decodes from the last.

    Each of `encoders` gives a mean and a log variance, joined on axis 1, and the next reads a
    sample of them. `decoders`, as many, run last to first. `priors[l]` maps sample `l + 1` to the
    mean and log variance of level `l`. The last level, or without `priors` each, has a standard
    normal prior.

    `reconstruction_loss` is "mse", or "bce" for a decoder that gives probabilities. The KL term is
    weighted by `beta_schedule(steps)`, or else `kl_weight`; `steps` counts the calls of `get_loss`.
    With `hierarchical_kl` it is the mean over the levels, and otherwise their sum.
    """

    def __init__(
        self,
        encoders: Sequence[nn.Module],
        decoders: Sequence[nn.Module],
        priors: Sequence[nn.Module] | None = None,
        reconstruction_loss: str = "mse",
        kl_weight: float = 1.0,
        beta_schedule: Callable[[int], float] | None = None,
        hierarchical_kl: bool = True,
        depth: int | None = None,
    ) -> None:
        super().__init__()
        count = None if depth is None else check_count("depth", depth)
        self.encoders = nn.ModuleList(listed("encoders", encoders, check_module, count))
        self.depth = len(self.encoders)
        self.decoders = nn.ModuleList(listed("decoders", decoders, check_module, self.depth))
        self.priors = nn.ModuleList(listed("priors", priors, check_module)) if priors else None
        if self.priors is not None and len(self.priors) not in (self.depth - 1, self.depth):
            raise ValueError(
                f"priors must have {self.depth - 1} entries, one for each level but the last, "
                f"got {len(self.priors)}"
            )
        self.reconstruction_loss = check_choice("reconstruction_loss", reconstruction_loss, _LOSSES)
        self.base_kl_weight = check_number("kl_weight", kl_weight, 0, open_high=True)
        if beta_schedule is not None and not callable(beta_schedule):
            raise TypeError(f"beta_schedule must be a function or None, got {beta_schedule!r}")
        self.beta_schedule = beta_schedule
        self.hierarchical_kl = check_flag("hierarchical_kl", hierarchical_kl)
        self.steps = 0

    def reparameterize(self, mu: Tensor, logvar: Tensor) -> Tensor:
        """Draw from the normal distribution, so that gradients reach `mu` and `logvar`."""
        mu, logvar = check_tensor("mu", mu), check_tensor("logvar", logvar)
        return mu + (0.5 * logvar).exp() * random.randn(mu.shape, dtype=mu.dtype, device=mu.device)

    def encode(self, x: Tensor) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """Return `(zs, mus, logvars)`, with a sample, its mean and log variance for each level."""
        zs, mus, logvars = [check_tensor("x", x)], [], []
        for level, encoder in enumerate(self.encoders):
            mu, logvar = _mean_and_log_variance(f"encoders[{level}]", encoder(zs[-1]))
            zs.append(self.reparameterize(mu, logvar))
            mus.append(mu)
            logvars.append(logvar)
        return zs[1:], mus, logvars

    def decode(self, zs: Sequence[Tensor]) -> Tensor:
        """Return the reconstruction from the last of a list of samples."""
        if not isinstance(zs, Sequence):
            raise TypeError(f"zs must be a list of tensors, as in [z], got {type(zs).__name__}")
        decoded = listed("zs", zs, check_tensor)[-1]
        for decoder in self.decoders[::-1]:
            decoded = decoder(decoded)
        return decoded

    def forward(self, x: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor], list[Tensor]]:
        """Return `(recon, mus, logvars, zs)`. The latents are drawn in eval mode too."""
        zs, mus, logvars = self.encode(x)
        return self.decode(zs), mus, logvars, zs

    def compute_kl(self, mu_q: Tensor, logvar_q: Tensor, mu_p: Tensor, logvar_p: Tensor) -> Tensor:
        """Return KL(q ‖ p) of two normal distributions, summed over axis 1 and then averaged."""
        log_ratio = check_tensor("logvar_q", logvar_q) - (
            logvar_p := check_tensor("logvar_p", logvar_p)
        )
        distance = (check_tensor("mu_q", mu_q) - mu_p).square() * (-logvar_p).exp()
        return 0.5 * (log_ratio.expm1() - log_ratio + distance).sum(1).mean()

    def current_beta(self) -> float:
        """Return the weight that the next `get_loss` gives the KL term."""
        if self.beta_schedule is None:
            return self.base_kl_weight
        return check_number("beta_schedule's result", self.beta_schedule(self.steps))

    def _prior(self, level: int, zs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        if self.priors is None or level == self.depth - 1:
            zero = zeros((), dtype=zs[level].dtype)
            return zero, zero
        name = f"priors[{level}]"
        mu, logvar = _mean_and_log_variance(name, self.priors[level](zs[level + 1]))
        return check_shape("VAE", f"the mean from {name}", mu, zs[level].shape), logvar

    def get_loss(
        self,
        x: Tensor,
        recon: Tensor,
        mus: Sequence[Tensor],
        logvars: Sequence[Tensor],
        zs: Sequence[Tensor],
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return `(total, reconstruction, kl)` for `x` and what `forward` made of it.

        The reconstruction error is a mean over all elements, and `kl` is already weighted.
        """
        recon = check_shape("VAE", "recon", recon, check_tensor("x", x).shape)
        for name, values in ("mus", mus), ("logvars", logvars), ("zs", zs):
            listed(name, values, check_tensor, self.depth)
        terms = [
            self.compute_kl(mus[level], logvars[level], *self._prior(level, zs))
            for level in range(self.depth)
        ]
        weight = self.current_beta() / (self.depth if self.hierarchical_kl else 1)
        kl = weight * sum(terms[1:], terms[0])
        reconstruction = _LOSSES[self.reconstruction_loss](recon, x)
        self.steps += 1
        return reconstruction + kl, reconstruction, kl

    def sample(self, batch_size: int, latent_shape: int | Sequence[int]) -> Tensor:
        """Decode draws from the last level's prior, each of `latent_shape`, in eval mode."""
        sizes = latent_shape if isinstance(latent_shape, Sequence) else [latent_shape]
        shape = check_int("batch_size", batch_size, 0), *check_counts("latent_shape", sizes)
        with inference(self):
            return self.decode(
                [beside(noise := random.randn(shape), next(self.parameters(), noise))]
            )
