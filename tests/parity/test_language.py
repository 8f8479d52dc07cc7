"""GPT-2 and BERT against transformers, from its weights."""

import numpy as np
import pytest

import lucid
from lucid import models
from tests.support import assert_close

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TOKENS = np.array([[1, 5, 2, 9, 3, 3], [4, 1, 7, 8, 0, 0]])
TEXTS = ["The capital of France is [MASK].", "Größe zählt nicht, 東京"]


def state_of(model):
    torch.manual_seed(0)
    for parameter in model.eval().parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return {key: value.numpy() for key, value in model.state_dict().items()}


@torch.no_grad()
def test_gpt2():
    sizes = {"vocab_size": 10, "n_positions": 8, "n_embd": 8, "n_layer": 2, "n_head": 2}
    peer = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes))
    model = lucid.weights.apply(models.GPT2(10, 8, 8, 2, 2), state_of(peer)).eval()
    assert_close(model(lucid.tensor(TOKENS)), peer(torch.tensor(TOKENS)).logits.numpy(), 1e-5)


@torch.no_grad()
def test_bert():
    sizes = {"vocab_size": 10, "max_position_embeddings": 8, "hidden_size": 8}
    layers = {"num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    peer = transformers.BertForPreTraining(transformers.BertConfig(**sizes, **layers))
    model = models.BERT(10, 8, 8, 2, 2, masked_lm=True).eval()
    model.load_state_dict(state_of(peer))
    inputs = TOKENS, np.sign(TOKENS), TOKENS % 2
    states, given = model(*map(lucid.tensor, inputs)), list(map(torch.tensor, inputs))
    assert_close(model.pool(states), peer.bert(*given).pooler_output.numpy(), 1e-5)
    assert_close(model.predict(states), peer(*given).prediction_logits.numpy(), 1e-5)


@pytest.mark.download
@pytest.mark.parametrize("name", ["distilgpt2", "gpt2", "bert_base", "minilm_l6"])
@torch.no_grad()
def test_published(name):
    entry, is_gpt = lucid.weights.get_enum(name).DEFAULT, "gpt" in name
    model = models.utils.get_model(name, weights=entry).eval()
    tokens, mask = entry.preprocess(TEXTS)
    tokenizer = transformers.AutoTokenizer.from_pretrained(entry.repo_id)
    rows = [row[kept].tolist() for row, kept in zip(tokens.data, mask.data, strict=True)]
    assert rows == tokenizer(TEXTS).input_ids
    assert len(entry.class_names) == model.vocab_size
    kind = transformers.AutoModelForCausalLM if is_gpt else transformers.AutoModel
    expected = kind.from_pretrained(entry.repo_id)(
        torch.tensor(tokens.data), attention_mask=torch.tensor(mask.data)
    )[0].numpy()
    found = model(tokens) if is_gpt else model(tokens, mask)
    assert_close(found.data[mask.data], expected[mask.data], 1e-4)
    if is_gpt:
        assert entry.preprocess.decode(rows[1]) == TEXTS[1]


@pytest.mark.download
def test_published_bert_fills_a_gap():
    entry = lucid.weights.BERT_Base_Weights.DEFAULT
    model = models.bert_base(masked_lm=True, weights=entry).eval()
    logits = model.predict(model(*entry.preprocess(TEXTS[0])))
    assert entry.class_names[logits[0, -3].argmax().item()] == "paris"
