import lucid
from lucid import fft, signal, special
from lucid._ops import variates
from lucid._tensor import apply
from tests.composed.rows import row
from tests.tensor.table import positive, within_one


def near_zero_and_far(function):
    return lambda x: (function(x), function(x * 0.05), function(x + 12))


def spectra(x, y):
    z = lucid.complex(x, y)
    return (
        fft.fft(z, 5),
        fft.ifft2(z),
        fft.irfft(z),
        fft.hfft2(z, (2, 5)),
        fft.rfftn(x),
        fft.ihfft(y, 3),
    )


def parts(x, y):
    z = lucid.polar(x + 3, y)
    return lucid.angle(z), lucid.imag(z), lucid.view_as_complex(lucid.view_as_real(z)[..., ::-1])


def there_and_back(x, weights):
    window = weights + 3
    short = lucid.stft(x, 6, 2, 4, window)
    return short, lucid.istft(short * short, 6, 2, 4, window, length=11)


def counts(x):
    chances = x.detach().sigmoid()
    return [
        apply(variates.log_gamma_variate, chances * 2),
        apply(variates.poisson, chances),
        apply(variates.binomial, chances * 0 + 5, chances),
        apply(variates.multinomial_counts, chances, count=4, shape=(2,)),
        apply(variates.categorical, chances, shape=(4, 2)),
    ]


ROWS = [
    *[
        row(f"special.{name}", near_zero_and_far(getattr(special, name)), (5,))
        for name in ("erfc", "erfcx", "ndtr", "log_ndtr", "i0e", "i1e", "sinc")
    ],
    row("special.i0 and i1", lambda x: (special.i0(x), special.i1(x)), (5,)),
    row("special.lgamma", lambda x: (special.lgamma(x), special.digamma(x)), (5,), domain=positive),
    row(
        "special.polygamma",
        lambda x: (special.polygamma(2, x + 1), special.zeta(2.5, x)),
        (5,),
        domain=positive,
    ),
    row(
        "special.erfinv",
        lambda x: (special.erfinv(x), special.ndtri(x / 2 + 0.5)),
        (5,),
        domain=within_one,
    ),
    row("special.logit", lambda x: special.logit(x / 2 + 0.5), (5,), domain=within_one),
    row(
        "special.xlogy",
        lambda x, y: (special.xlogy(x, y), special.entr(x)),
        (3,),
        (2, 3),
        domain=positive,
    ),
    row(
        "special.gammainc",
        lambda a, x: (special.gammainc(a, x), special.gammaincc(a, x)),
        (3,),
        (2, 3),
        domain=positive,
    ),
    row("fft", spectra, (3, 4), (3, 4)),
    row("parts of complex numbers", parts, (2, 3), (3,)),
    row("stft and istft", there_and_back, (2, 11), (4,), domain=within_one),
    row(
        "mel_spectrogram",
        lambda x: signal.mel_spectrogram(x, 800, 8, n_mels=2, power=1.5),
        (12,),
        domain=within_one,
    ),
    row("counts and classes", counts, (2, 3), differentiable=False),
]
