"""Tokens a second of GPT-2 and MiniLM with their published weights, beside both peers.

    python -m bench.language_models [LIBRARY:WEIGHTS ...] [--folder FOLDER]

GPT-2 reads a prompt of 16 tokens and writes the likeliest 64. MiniLM embeds one sentence of 16
tokens, and a batch of 32 such. PyTorch runs the models of transformers, and ONNX Runtime those that
lucid exports. Both get their own dynamic quantization. Each setting has its own process.
"""

import argparse
import logging
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import lucid
from bench.__main__ import environment_for
from bench.serving import session_call, write_quantized
from lucid import models, weights

SETTINGS = [f"{x}:{y}" for y in ("int8", "float32") for x in ("lucid", "onnxruntime", "torch")]
GPT2, MINILM = weights.GPT2_Weights.DEFAULT, weights.MiniLM_L6_Weights.DEFAULT
SENTENCE = "The keeper of the old lighthouse climbed its stairs at dusk, as he had done for years."
LENGTH, WRITTEN, BATCH = 16, 64, 32
NO_CACHE = [np.zeros((1, 2, 0, 768), np.float32)] * 12


def tokens_of(entry):
    return np.asarray(entry.preprocess([SENTENCE])[0], np.int64)[:, :LENGTH]


def prepare(folder, library, form):
    """Write the files that a setting loads, unless the folder has them."""
    for name, entry in ("gpt2", GPT2), ("minilm_l6", MINILM):
        path, tokens = folder / f"{name}.{library}.{form}", tokens_of(entry)
        if library == "torch" or path.exists():
            continue
        if (library, form) == ("onnxruntime", "int8"):
            prepare(folder, library, "float32")
            logging.disable(logging.WARNING)
            write_quantized(path.with_suffix(".float32"), path)
            continue
        model = getattr(models, name)(weights=entry).eval()
        call, other = (model.step, NO_CACHE) if name == "gpt2" else (model.embed, tokens * 0 + 1)
        if library == "lucid":
            lucid.deploy.freeze(call, tokens, other, weights=form).save(path)
        else:
            lucid.deploy.export_onnx(call, path, tokens, other)


def in_lucid(folder, form, threads):
    lucid.set_num_threads(threads)
    gpt2, minilm = (lucid.deploy.load(folder / f"{x}.lucid.{form}") for x in ("gpt2", "minilm_l6"))
    return lambda tokens, cache: gpt2(tokens, cache or NO_CACHE), minilm


def in_onnxruntime(folder, form, threads):
    gpt2, minilm = (
        session_call(folder / f"{x}.onnxruntime.{form}", threads) for x in ("gpt2", "minilm_l6")
    )

    def step(tokens, cache):
        logits, *cache = gpt2(tokens, *cache or NO_CACHE)
        return logits, cache

    return step, lambda *batch: minilm(*batch)[0]


def in_torch(folder, form, threads):
    import torch
    import transformers

    warnings.simplefilter("ignore")  # Of arguments and functions that are to be replaced.
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    gpt2 = transformers.GPT2LMHeadModel.from_pretrained(GPT2.repo_id).eval()
    minilm = transformers.BertModel.from_pretrained(MINILM.repo_id).eval()
    if form == "int8":
        # Quantization passes over GPT-2's own kind of linear layer.
        for name, old in [*gpt2.named_modules()]:
            if isinstance(old, transformers.pytorch_utils.Conv1D):
                new = torch.nn.Linear(*old.weight.shape, device="meta")
                new.weight, new.bias = torch.nn.Parameter(old.weight.T), old.bias
                gpt2.set_submodule(name, new)
        for model in gpt2, minilm:
            torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, inplace=True)

    def step(tokens, cache):
        out = gpt2(torch.from_numpy(tokens), past_key_values=cache, logits_to_keep=1)
        return out.logits[:, -1], out.past_key_values

    def embed(*batch):
        tokens, mask = map(torch.from_numpy, batch)
        states = minilm(tokens, mask).last_hidden_state * mask[:, :, None]
        return torch.nn.functional.normalize(states.sum(1))

    return step, embed


def write(step, tokens):
    cache, written = None, []
    for _ in range(WRITTEN):
        logits, cache = step(tokens, cache)
        tokens = np.asarray(logits).argmax(1)[:, None]
        written.append(tokens.item())
    return written


def timed(call, seconds):
    """The first result, and the median time of at least three more calls."""
    result, times = call(), []
    while len(times) < 3 or sum(times) < seconds:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return result, statistics.median(times)


def measure(folder, setting, threads):
    library, form = setting.split(":")
    loaders = {"lucid": in_lucid, "onnxruntime": in_onnxruntime, "torch": in_torch}
    prompt, sentence = tokens_of(GPT2), tokens_of(MINILM)
    step, embed = loaders[library](folder, form, threads)
    written, seconds = timed(lambda: write(step, prompt), 1)
    rates = [WRITTEN / seconds]
    for tokens in sentence, sentence.repeat(BATCH, 0):
        vectors, seconds = timed(lambda: embed(tokens, np.ones_like(tokens)), 0.5)  # noqa: B023
        rates.append(tokens.size / seconds)
    results = f"{GPT2.preprocess.decode(written[:8])!r} {np.asarray(vectors)[0, :3].round(3)}"
    print(f"{setting:20}", *[f"{rate:9,.0f}" for rate in rates], results, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("settings", nargs="*", default=SETTINGS, help=f"of {SETTINGS}")
    parser.add_argument("--folder", type=Path, help="keeps the models' files for later runs")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--stage", choices=["prepare", "measure"], help="do one, in this process")
    options = parser.parse_args()
    if not set(options.settings) <= set(SETTINGS) or (options.stage and not options.folder):
        parser.error(f"settings must be of {SETTINGS}, and --stage needs --folder")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        folder.mkdir(exist_ok=True)
        if not options.stage:
            print(f"{'':20} {'GPT-2':>9} {'sentence':>9} {'batch':>9} first results", flush=True)
        for setting in options.settings:
            if options.stage == "prepare":
                prepare(folder, *setting.split(":"))
            elif options.stage == "measure":
                measure(folder, setting, options.threads)
            else:
                command = [sys.executable, "-m", __spec__.name, setting, f"--folder={folder}"]
                command.append(f"--threads={options.threads}")
                environment = environment_for(setting.split(":")[0], options.threads)
                for stage in "prepare", "measure":
                    subprocess.run([*command, f"--stage={stage}"], env=environment, check=True)


if __name__ == "__main__":
    main()
