"""The language model must equal transformers' own, run in float64, on seeded random weights."""

from functools import partial

from triton_measured.spec import (
    Scenario,
    Snippet,
)

from .decode_benchmark import compile_ours, compile_rival, llama_8b_decode
from .generation_scenarios import (
    answers_from_a_folder,
    follows_the_settings,
    greedy_tokens,
    on_a_second_gpu,
    prompts_in_a_graph,
    refuses_overflow,
    sampled_tokens,
    stops_one_by_one,
    token_by_token,
    uneven_prompts,
)
from .scenarios import (
    ANOTHER_SHAPE,
    follows_its_source,
    ignores_dropout,
    in_each_dtype,
    one_store,
    refuses_a_long_sequence,
    refuses_an_old_library,
    refuses_missing_weights,
    refuses_misuse,
    refuses_other_models,
    serves_a_mixed_batch,
    stores_in_place,
    takes_no_gradient,
    unfused_sequences,
    whole_sequences,
)

kv_cache = Snippet(
    "kv_cache.py",
    role="example",
    scenarios=[
        *in_each_dtype("writes its own slots and no others", stores_in_place),
        Scenario("prefill and decode in one call", serves_a_mixed_batch),
        Scenario("refuses a wrong shape, and a second prompt", refuses_misuse),
    ],
    launches=one_store,
)


llama = Snippet(
    "llama.py",
    role="example",
    scenarios=[
        *in_each_dtype("logits", whole_sequences),
        Scenario("tied weights, Llama 3's angles", partial(whole_sequences, **ANOTHER_SHAPE)),
        Scenario("no weight takes a gradient", takes_no_gradient),
        Scenario("refuses what it does not support", refuses_other_models),
        Scenario("refuses an old transformers", refuses_an_old_library),
        Scenario("refuses a checkpoint with weights missing", refuses_missing_weights),
        Scenario("attention dropout is off", ignores_dropout),
        Scenario("fewer layers, an adapter", follows_its_source),
        Scenario("refuses more tokens than it has positions", refuses_a_long_sequence),
    ],
)


unfused = Snippet(
    "llama_unfused.py",
    role="example",
    scenarios=in_each_dtype("logits", unfused_sequences),
)


generate = Snippet(
    "generate.py",
    role="example",
    companions=["llama_unfused.py"],
    scenarios=[
        *in_each_dtype("logits, token by token", token_by_token),
        Scenario("one sequence", partial(token_by_token, batch_size=1), gpu_only=True),
        Scenario("on a second GPU", on_a_second_gpu, gpu_only=True),
        Scenario("no graph", partial(token_by_token, graph=False), gpu_only=True),
        Scenario(
            "a cache long enough to be split",
            partial(token_by_token, prompt_length=500, length=700),
            gpu_only=True,
        ),
        Scenario("int4 weights", partial(token_by_token, int4=True, prompt_length=3, length=4)),
        Scenario("prompts of different lengths", uneven_prompts),
        Scenario("each sequence stops by itself", stops_one_by_one),
        Scenario("greedy tokens", greedy_tokens),
        Scenario("sampled tokens", sampled_tokens),
        Scenario("a checkpoint's sampling settings", follows_the_settings),
        Scenario("prompts in a graph", prompts_in_a_graph, gpu_only=True),
        Scenario("refuses more tokens than it has room for", refuses_overflow),
        Scenario("answers from a folder", answers_from_a_folder),
    ],
    benchmarks=[llama_8b_decode],
    compile_ahead=[compile_rival, compile_ours],
)
