"""Wire the language model wrongly in one way at a time, and print what its checks say of each."""

import json
import sys
from pathlib import Path

from triton_measured.records.project import Project
from triton_measured.verify.accuracy import Mismatch
from triton_measured.verify.loading import load_module, load_subjects

LOGITS = ("llama.py", "logits, float16")
SHAPE = ("llama.py", "tied weights, Llama 3's angles")
STEPS = ("generate.py", "logits, token by token, float16")
SLOTS = ("kv_cache.py", "writes its own slots and no others, float16")
UNEVEN = ("generate.py", "prompts of different lengths")
MIXED = ("kv_cache.py", "prefill and decode in one call")
SAMPLED = ("generate.py", "sampled tokens")

# The file, a text in it, what takes its place, and the check that must notice.
MUTANTS = [
    ("llama", "attn.k_proj, attn.v_proj", "attn.v_proj, attn.k_proj", LOGITS),
    ("llama", "swiglu(gate, up)", "swiglu(up, gate)", LOGITS),
    ("llama", "residual, self.mlp_norm", "residual, self.attention_norm", LOGITS),
    ("llama", "causal=True", "causal=False", LOGITS),
    ("llama", "attn.config.rms_norm_eps", "1e-6", SHAPE),
    ("kv_cache", "self.table, self.lengths)", "self.table, self.lengths - 1)", STEPS),
    ("kv_cache", "v_pages = self.layers[layer]", "v_pages = self.layers[0]", STEPS),
    ("kv_cache", "sequence * pages_each + position", "position", SLOTS),
    ("kv_cache", "self.lengths - self.bounds[:-1]", "-self.bounds[:-1]", MIXED),
    ("generate", "own[-1]", "own[0]", UNEVEN),
    ("generate", "dict(sampling)", "GREEDY", SAMPLED),
]


def complaint(subjects, folder, mutated, old, new, check):
    for stem in ("kv_cache", "llama", "generate"):  # each before those that import it
        text = subjects[f"{stem}.py"].source.text
        if stem == mutated:
            assert text.count(old) == 1, old
            text = text.replace(old, new)
        file = folder / f"{stem}_{len(list(folder.iterdir()))}.py"  # Triton reads a kernel's source
        file.write_text(text)
        sys.modules[stem] = load_module(file)
    file, name = check
    (scenario,) = (s for s in subjects[file].spec.scenarios if s.name == name)
    try:
        scenario.run(sys.modules[file.removesuffix(".py")], "cpu")
    except Mismatch as mismatch:
        return str(mismatch)
    return None


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    subjects = {s.spec.file: s for s in load_subjects(Project.locate().topics["llama"])}
    print(json.dumps({mutant[2]: complaint(subjects, folder, *mutant) for mutant in MUTANTS}))
