"""Use patch.py as readers do, under the interpreter. Prints what went wrong with each use."""

import copy
import inspect
import json
import pickle
import random
import sys
import tempfile
import traceback
from pathlib import Path
from unittest import mock

import peft
import pytest
import torch
import torch.distributed as dist
import transformers
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from triton_measured.records.project import Project
from triton_measured.spec import Mismatch
from triton_measured.verify.loading import load_subjects

SUBJECTS = {s.spec.file: s for s in load_subjects(Project.locate().topics["fine_tune"])}
module = SUBJECTS["patch.py"].module
patch = module.patch
spec = sys.modules[SUBJECTS["train.py"].spec.scenarios[0].run.__module__]
judge, packed, padded, whole = spec.judge, spec.packed, spec.padded, spec.whole


def tiny(family="Llama", **changes):
    return spec.tiny(family, num_attention_heads=2, num_key_value_heads=1, **changes)


def twins(family="Llama", **changes):
    source = tiny(family, **changes)
    return source, patch(copy.deepcopy(source))


def is_patched(model):
    return model.train()(**whole(1, 2)).logits is None


def use_changes_one_model_and_no_checkpoint():
    source, ours = twins()
    assert patch(ours) is ours
    assert [is_patched(model) for model in (ours, source, tiny())] == [True, False, False]
    assert inspect.signature(ours.forward) == inspect.signature(source.forward)
    saved = []
    for model in (source, ours):
        with tempfile.TemporaryDirectory() as folder:
            model.save_pretrained(folder)
            saved.append({file.name: file.read_bytes() for file in Path(folder).iterdir()})
    assert saved[0] == saved[1]


def use_copies_have_weights_of_their_own():
    source, ours = twins()
    copies = copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))
    for weight in ours.parameters():
        weight.data.zero_()
    for model in copies:
        assert is_patched(model)
        judge(source, model, [whole(1, 4)])


def use_peft_after_patch():
    source, ours = twins()
    config = {"task_type": "CAUSAL_LM", "modules_to_save": ["lm_head", "input_layernorm"]}
    both = [spec.shaken(peft.get_peft_model(m, peft.LoraConfig(**config))) for m in (source, ours)]
    assert is_patched(both[1])
    with spec.with_kernels(module):
        judge(*both, [whole(1, 4)])


def use_a_hook_on_the_output_layer():
    both = twins()
    for model in both:
        model.lm_head.register_forward_hook(lambda layer, inputs, logits: 2 * logits)
    judge(*both, [whole(1, 4)])


def use_hooks_on_projections():
    """A hooked layer must be called, and not just lend its weight."""
    both = twins()
    for model in both:
        layer = model.model.layers[0]
        for hooked in (layer.self_attn.k_proj, layer.mlp.up_proj, layer.mlp.down_proj):
            hooked.register_forward_hook(lambda layer, inputs, output: 2 * output)
    with spec.with_kernels(module):
        judge(*both, [whole(1, 4)])


def use_the_flattening_collator():
    """With cu_seq_lens alone, the stock model would attend across the sequences."""
    source, ours = twins()
    collate = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)
    batch = collate([{"input_ids": [5, 6, 7]}, {"input_ids": [8, 9]}])
    judge(source, ours, [batch])
    expected = source(**batch).loss
    del batch["position_ids"]
    torch.testing.assert_close(ours(**batch).loss, expected)


def use_packing_when_the_config_asks_for_a_cache():
    source, ours = twins(use_cache=True)
    batch = packed([2, 3])
    torch.testing.assert_close(ours(**batch).loss, source(**batch, use_cache=False).loss)


def use_padding_with_a_window_and_an_empty_row():
    judge(*twins("Mistral"), [padded((1, 4, 1), (6, 0, 0))])


def use_other_arguments():
    source, ours = twins()
    text = whole(1, 4)["input_ids"]
    judge(source, ours, [whole(1, 4) | {"shift_labels": text, "ignore_index": int(text[0, 1])}])
    inputs = {"inputs_embeds": torch.randn(1, 4, 32), "labels": text, "output_hidden_states": True}
    found, expected = ours(**inputs), source(**inputs)
    torch.testing.assert_close(found.hidden_states, expected.hidden_states)
    torch.testing.assert_close(ours(text).logits, source(text).logits)
    as_tuple = {"labels": text, "return_dict": False}
    torch.testing.assert_close(ours(text, **as_tuple), source(text, **as_tuple))
    source.loss_function = ours.loss_function = lambda logits, **_: logits.square().mean()
    torch.testing.assert_close(ours(text, labels=text).loss, source(text, labels=text).loss)


def use_what_only_stock_attention_can_do():
    sees_all = {"attention_mask": torch.ones(1, 1, 4, 4, dtype=torch.bool)}
    settings = [({}, sees_all), ({}, {"is_causal": False}), ({}, {"use_cache": True})]
    for changes, arguments in [*settings, ({"attention_dropout": 0.5}, {})]:
        outputs = []
        for model in twins(**changes):
            torch.manual_seed(0)
            outputs.append(model(**whole(1, 4), **arguments))
        torch.testing.assert_close(outputs[0].loss, outputs[1].loss)
        assert outputs[0].keys() - {"logits"} == outputs[1].keys()


def use_compile():
    spec.compiled(module, "cpu", "whole")
    ours = torch.compile(twins()[1], backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(ours(**packed([2, 2])).loss, tiny()(**packed([2, 2])).loss)


def use_trainer():
    """Its last micro-batch has no labels."""
    rows = [{"input_ids": [5, 6, 7, 8]}, {"input_ids": [9, 3, 4]}, {"input_ids": [7, 7]}]
    rows = [row | {"labels": row["input_ids"], "unused": "text"} for row in rows]
    rows[2]["labels"] = [-100, -100]
    results = []
    for model in twins():
        with tempfile.TemporaryDirectory() as folder:
            settings = transformers.TrainingArguments(
                folder, max_steps=1, per_device_train_batch_size=1, gradient_accumulation_steps=3,
                optim="sgd", learning_rate=0.5, use_cpu=True, disable_tqdm=True, report_to=[],
            )  # fmt: skip
            trainer = transformers.Trainer(model, settings, train_dataset=rows)
            loss = trainer.train().training_loss
            logits = trainer.predict(rows[:1]).predictions
            results.append([loss, logits, model.state_dict()])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)
    assert not torch.equal(model.lm_head.weight, tiny().lm_head.weight)


def use_random_layouts():
    """Two tokens share a sequence exactly when they share a row and nothing restarts between."""
    seeded = random.Random(0)
    for _ in range(100):
        n_rows, length = seeded.randint(1, 3), seeded.randint(1, 9)
        x = torch.zeros(n_rows, length)
        rises = torch.tensor(seeded.choices([1, 1, 0, -2, 3], k=x.numel())).view_as(x)
        starts = module.find_layout(x, None, rises.cumsum(1), {}).cu_seqlens.tolist()
        expected = [i for i, rise in enumerate(rises.flatten()) if rise != 1 or i % length == 0]
        assert starts == expected + [x.numel()] * (len(starts) - len(expected))

        cuts = [sorted(seeded.choices(range(length + 1), k=2)) for _ in range(n_rows)]
        mask = padded(*[(a, b - a, length - b) for a, b in cuts])["attention_mask"]
        starts = module.find_layout(x, mask, None, {}).cu_seqlens.tolist()
        texts = [i for a, b in zip(starts[1::3], starts[2::3], strict=True) for i in range(a, b)]
        assert texts == mask.flatten().nonzero().flatten().tolist()
        assert (starts[::3], starts) == (list(range(0, x.numel() + 1, length)), sorted(starts))


def use_refused_batches():
    ours, text = twins()[1], whole(1, 4)
    for words, arguments in {
        "a gap inside a row": {"attention_mask": torch.tensor([[1, 0, 1, 1]])},
        "labels must be -100": {"attention_mask": torch.tensor([[1, 1, 0, 0]])},
        "cover the batch": {"cu_seq_lens_q": torch.tensor([0, 3])},
        "restart too often": packed([1] * 300),
    }.items():
        with pytest.raises(RuntimeError, match=words):
            ours(**text | arguments)


def use_packed_rows_never_see_each_other():
    source, ours = twins(use_cache=True)
    batch, ones = packed([2, 3]), torch.ones(1, 5, dtype=torch.int64)
    bounds = {"position_ids": None, "cu_seq_lens_q": torch.tensor([0, 2, 5])}
    for is_training, arguments in [
        (True, {"attention_mask": ones}),
        (True, {"attention_mask": ones} | bounds),
        (True, {"use_cache": True}),
        (False, {}),
        (False, {"attention_mask": ones, "use_cache": False}),
        (False, {"use_cache": False} | bounds),
    ]:
        with pytest.raises((RuntimeError, ValueError), match="packed rows need"):
            ours.train(is_training)(**batch | arguments)
    alone = source(batch["input_ids"][:, 2:]).logits
    torch.testing.assert_close(ours.eval()(**batch, use_cache=False).logits[:, 2:], alone)


def use_positions_that_restart_after_padding():
    batch = padded((2, 3, 0)) | {"position_ids": torch.tensor([[1, 1, 0, 1, 2]])}
    judge(*twins(), [batch])


def use_data_parallel():
    with pytest.raises(TypeError, match="use DDP"):
        twins()[1]._replicate_for_data_parallel()


def use_refused_models():
    gpt2 = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_embd=12, vocab_size=9))
    wrapped, replaced, uneven = tiny(), tiny(), tiny(num_hidden_layers=2)
    uneven.config.per_layer_config = {1: {"rms_norm_eps": 0.1}}
    wrapped.model.layers[0].self_attn = nn.Sequential(wrapped.model.layers[0].self_attn)
    replaced.model.norm.forward = lambda x: x
    for words, model in {
        "not GPT2LMHeadModel": gpt2,
        "not LlamaModel": tiny().model,
        "not str": "a name",
        "activation is relu": tiny(hidden_act="relu"),
        "head_dim is 512": tiny(head_dim=512),
        "is_causal": tiny(is_causal=False),
        "per_layer_config": uneven,
        "quantization_config": tiny(quantization_config={"quant_method": "gptq"}),
        "use_bidirectional_attention": tiny("Gemma3Text", use_bidirectional_attention=True),
        "attn_logit_softcapping": tiny("Gemma3Text", attn_logit_softcapping=5.0),
        "attention is Sequential": wrapped,
        "forward of model.norm": replaced,
    }.items():
        with pytest.raises((TypeError, ValueError), match=words):
            patch(model)
    assert not is_patched(replaced)
    with pytest.raises(ValueError, match="parts must be"):
        patch(tiny(), "loss")
    model = tiny()
    old = mock.patch.object(module.transformers, "__version__", "4.57.1")
    with old, pytest.raises(ValueError, match="transformers 5"):
        patch(model)


def use_the_checks_can_fail():
    """Each kernel loses an argument, as it would in careless glue."""
    for name, change, family, batch in [
        ("varlen_attention", lambda *a: a[:7], "Mistral", whole(1, 4)),
        ("rotary", lambda x, cos, sin, tokens: (x, cos, -sin, tokens), "Llama", whole(1, 4)),
        ("find_layout", lambda x, *_: (x, None, None, {}), "Llama", packed([2, 3])),
        ("find_layout", lambda x, *_: (x, None, None, {}), "Llama", padded((2, 3, 0))),
    ]:
        real = getattr(module, name)
        wrong = mock.patch.object(module, name, lambda *a, f=real, g=change: f(*g(*a)))
        with wrong, pytest.raises(Mismatch):
            judge(*twins(family), [batch])


def in_two_processes(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    batches = [packed([2, 3]), padded((1, 3, 0))]
    source = tiny(tie_word_embeddings=True)
    sum(source(**batch).loss for batch in batches).div(2).backward()
    expected = [weight.grad for weight in source.parameters()]

    replica = nn.parallel.DistributedDataParallel(patch(tiny(tie_word_embeddings=True)))
    sharded, mesh = patch(tiny(tie_word_embeddings=True)), init_device_mesh("cpu", (2,))
    for part in (*sharded.model.layers, sharded):
        fully_shard(part, mesh=mesh)
    with spec.with_kernels(module):
        for model in (replica, sharded):
            model(**batches[rank]).loss.backward()
    found = [w.grad for w in replica.parameters()]
    found += [w.grad.full_tensor() for w in sharded.parameters()]
    torch.testing.assert_close(found, 2 * expected, rtol=1e-4, atol=1e-5)
    dist.destroy_process_group()


def use_ddp_and_fsdp2():
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(in_two_processes, (folder,), 2, start_method="fork")


def use_the_script():
    import tokenizers

    script = SUBJECTS["train.py"].module
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(n): n for n in range(100)}, "0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder / "in")
        tiny().save_pretrained(folder / "in")
        (folder / "text").write_text("5 6 7 8")
        (folder / "bytes").write_bytes(b"\xff")

        def run(file, out, length):
            line = f"train.py {folder}/{file} --model {folder}/in --out {folder}/{out}"
            options = f" --steps 2 --batch-size 1 --lr 1e-2 --length {length}"
            with mock.patch.object(sys, "argv", (line + options).split()):
                script.train(script.parse_arguments(), "cpu")

        with pytest.raises(ValueError, match="new or empty folder"):
            run("text", "in", 4)
        with pytest.raises(ValueError, match="not text in UTF-8"):
            run("bytes", "out", 4)
        with pytest.raises(ValueError, match="has 4 tokens"):
            run("text", "out", 5)
        run("text", "out", 4)
        tuned = transformers.AutoModelForCausalLM.from_pretrained(folder / "out")
        assert transformers.AutoTokenizer.from_pretrained(folder / "out")("5").input_ids == [5]
    text = torch.tensor([[5, 6, 7, 8]])
    assert tuned(text, labels=text).loss < tiny()(text, labels=text).loss - 0.5


def real_checkpoint():
    """Two steps of SmolLM2-135M on two sentences."""
    script, name = SUBJECTS["train.py"].module, "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    documents = tokenizer(["Triton kernels work on blocks.", "Masks guard edges."]).input_ids
    batches = list(script.packed_batches(documents, 2, 1, sum(map(len, documents))))
    for batch in batches:  # the interpreter is slow on the empty sequences that we make room for
        batch["cu_seq_lens_q"] = torch.tensor([0, *map(len, documents)]).cumsum(0)
    losses = []
    for prepare in (patch, lambda model: model):
        model = prepare(transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32"))
        with spec.with_kernels(module):
            losses.append(torch.stack(list(script.fine_tune(model, batches, 2, lr=5e-5))))
    print(losses)
    torch.testing.assert_close(*losses, rtol=1e-3, atol=0)
    assert losses[0][-1] < losses[0][0]


def complaint(use):
    try:
        use()
    except (Exception, pytest.fail.Exception):
        return traceback.format_exc()
    return None


if __name__ == "__main__":
    print("\n" + json.dumps({name: complaint(globals()[name]) for name in sys.argv[1:]}))
