"""Answers that readers are likely to give, each written as edits to our solution or starter."""

from dataclasses import dataclass

from triton_measured.records.project import Project

FOLDER = Project.locate().root / "docs/practice/exercises"
NAMES = sorted(file.parent.name for file in FOLDER.glob("*/cases.py"))


def read(name: str, file: str = "solution") -> str:
    return (FOLDER / name / f"{file}.py").read_text(encoding="utf-8")


def edited(name: str, *edits: str, file: str = "solution") -> str:
    """`edits` are an old text and a new one, in turn. Every occurrence is replaced."""
    code = read(name, file)
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in code, f"{name}/{file}.py has no {old!r}"
        code = code.replace(old, new)
    return code


@dataclass(frozen=True)
class Answer:
    exercise: str
    idea: str
    code: str
    kind: str = ""  # of a problem that the checker must name, or "error"; none for a right answer
    case: str = ""  # the first that it fails

    def __str__(self) -> str:
        return f"{self.exercise}: {self.idea}"


def wrong(name: str, idea: str, kind: str, case: str, *edits: str, file="solution") -> Answer:
    return Answer(name, idea, edited(name, *edits, file=file), kind, case)


def right(name: str, idea: str, *edits: str) -> Answer:
    return Answer(name, idea, edited(name, *edits))


VALUE, STRAY, UNWRITTEN, UNDEFINED = "wrong-value", "out-of-bounds", "unwritten", "undefined"
OVER = "over-budget"
RAGGED = "a ragged last block"
NEGATIVE = 'float("-inf")'

# The find-the-bug exercises, whose prose says which cases pass and how the next one fails.
BUGS = {
    "blend": (STRAY, "a block and a bit"),
    "transpose": (VALUE, "a little wider than tall"),
    "cosine": (VALUE, "values near 300"),
    "shares": ("race", "two whole blocks"),
    "pooling": (VALUE, "rising scores, and values that are all 1"),
    "restarts": (VALUE, "two texts"),
    "zero_point": (VALUE, "127 less -128"),
    "decays": (VALUE, "a head that forgets quickly"),
}

# The other starters store nothing, apart from these.
UNFINISHED = {
    "leaky_relu": "no-kernel",
    "reverse": VALUE,
    "differences": VALUE,
    "add_bias": VALUE,
    "histogram": VALUE,
    "expert_load": OVER,
    "to_bytes": VALUE,
    "block_scales": VALUE,
    "clipped_step": "no-kernel",
    "positives": "no-kernel",
    "heat": "no-kernel",
}

# fmt: off
WRONG = [
    wrong("copy", "no mask on the load", STRAY, RAGGED, "offsets, mask=inside", "offsets"),
    wrong("copy", "no mask on the store", STRAY, RAGGED, "x, mask=inside", "x"),
    wrong("copy", "a mask that is one too long", STRAY, RAGGED, "< n", "<= n"),
    wrong("copy", "no program id", UNWRITTEN, "three whole blocks",
          "tl.program_id(0) * BLOCK + ", ""),
    wrong("copy", "one huge block", "wasteful", "one whole block", "BLOCK=block", "BLOCK=1024"),
    wrong("copy", "every program copies everything", "wasteful", "three whole blocks",
          "    offsets = tl.program_id(0) * BLOCK +",
          "    for start in range(0, n, BLOCK):\n        offsets = start +",
          "    inside", "        inside", "    x = ", "        x = ", "    tl.st", "        tl.st"),
    wrong("copy", "one program copies everything", "wasteful", "one element past a block",
          "    offsets = tl.program_id(0) * BLOCK +",
          "    for start in range(0, n, BLOCK):\n        offsets = start +",
          "    inside", "        inside", "    x = ", "        x = ", "    tl.st", "        tl.st",
          "triton.cdiv(n, block)", "1"),
    wrong("leaky_relu", "a grid that rounds down", UNWRITTEN, RAGGED,
          "triton.cdiv(n, block)", "n // block"),
    wrong("leaky_relu", "the larger of the two", VALUE, "a slope above 1",
          "tl.where(x < 0, slope * x, x)", "tl.maximum(x, slope * x)"),
    wrong("leaky_relu", "an if on a block", "error", "two whole blocks",
          "tl.where(x < 0, slope * x, x)", "slope * x if x < 0 else x"),
    wrong("leaky_relu", "in place as well", "input-changed", "two whole blocks",
          "    tl.store(", "    tl.store(x_ptr + offsets, y, mask=inside)\n    tl.store("),
    wrong("reverse", "off by one", STRAY, "one whole block", "n - 1 - offsets", "n - offsets"),
    wrong("reverse", "each block by itself", VALUE, "three whole blocks",
          "n - 1 - offsets", "offsets + BLOCK - 1 - 2 * tl.arange(0, BLOCK)"),
    wrong("differences", "no other=", UNDEFINED, "the squares, in one block", ", other=0.0", ""),
    wrong("differences", "one mask for both loads", STRAY, "the squares, in one block",
          " & (offsets > 0)", ""),
    wrong("differences", "zero before every block", VALUE, "the squares, in three blocks",
          "offsets > 0", "tl.arange(0, BLOCK) > 0"),
    wrong("blend", "the start added on the wrong side", STRAY, "a block and a bit",
          "start + places < n", "places < n + start"),
    wrong("blend", "only the store mended", STRAY, "a block and a bit",
          "(b - a), mask=inside", "(b - a), mask=start + places < n", file="starter"),
    wrong("diagonal", "a square assumed", VALUE, "a wide matrix", "i * row_stride", "i * n"),
    wrong("diagonal", "no column stride", VALUE, "a transposed matrix", "i * col_stride", "i"),
    wrong("distances", "no broadcast", VALUE, "one whole tile", "a[:, None] - b[None, :]", "a - b"),
    wrong("distances", "one test of the offset", "race", "ragged on both edges",
          "(rows[:, None] < n_rows) & (cols[None, :] < n_cols)", "offsets < n_rows * n_cols"),
    wrong("add_bias", "no stride for the bias", STRAY, "bias has a step", " * bias_stride", ""),
    wrong("add_bias", "x's strides for out", VALUE, "x is transposed",
          "*out.stride()", "*x.stride()"),
    wrong("add_bias", "a contiguous out assumed", VALUE, "out is transposed",
          "*out.stride()", "n_cols, 1"),
    wrong("add_bias", "a copy in the launcher", "error", "x is transposed",
          "[grid](x,", "[grid](x.contiguous(),", file="starter"),
    wrong("transpose", "only the address mended", UNWRITTEN, "much taller than wide",
          "in x.shape", "in out.shape"),
    wrong("transpose", "only the grid mended", STRAY, "a little wider than tall",
          "cols * n_rows", "cols * n_cols"),
    wrong("pick_labels", "tl.where for a mask", STRAY, "some labels ignored",
          "mask=counts", "mask=inside", "-picked", "tl.where(counts, -picked, 0.0)"),
    wrong("pick_labels", "one mask for load and store", UNWRITTEN, "some labels ignored",
          "-picked, mask=inside", "-picked, mask=counts"),
    wrong("pick_labels", "undefined labels as addresses", UNDEFINED, RAGGED, ", other=-100", ""),
    wrong("row_range", "zero under the minimum", VALUE, "positive rows of 5",
          'float("inf")', "0.0"),
    wrong("row_range", "zero under the maximum", VALUE, "negative rows of 6", NEGATIVE, "0.0"),
    wrong("row_range", "a large number for infinity", VALUE, "very large values",
          'float("inf")', "1e9"),
    wrong("column_means", "the wrong axis", VALUE, "one whole tile", "axis=0", "axis=1"),
    wrong("column_means", "only the last tile", VALUE, "three whole tiles down", "+=", "="),
    wrong("column_means", "a mean of means", VALUE, "ragged on both edges",
          "total / n_rows", "total / BLOCK / tl.cdiv(n_rows, BLOCK)"),
    wrong("column_means", "no other=", UNDEFINED, "ragged on both edges", ", other=0.0", ""),
    wrong("cosine", "only one input widened", VALUE, "values near 300",
          "other=0.0)\n\n", "other=0.0).to(tl.float32)\n\n", file="starter"),
    wrong("cosine", "scaled down, not widened", VALUE, "values near 0.0001",
          "other=0.0)", "other=0.0) * 0.0625", file="starter"),
    wrong("histogram", "a load and a store", "race", "two programs meet",
          'tl.atomic_add(out_ptr + labels, 1, mask=inside, sem="relaxed")',
          "tl.store(out_ptr + labels, tl.load(out_ptr + labels, mask=inside) + 1, mask=inside)"),
    wrong("histogram", "a filler for a mask", VALUE, RAGGED,
          "1, mask=inside", "1", "mask=inside", "mask=inside, other=0"),
    wrong("shares", "the atomic's own result", VALUE, "two whole blocks",
          "tl.atomic_add(total_ptr, tl.sum(x))",
          "total = tl.atomic_add(total_ptr, tl.sum(x)) + tl.sum(x)",
          "tl.load(total_ptr)", "total", file="starter"),
    wrong("shares", "two kernels, and no atomic", "race", "two whole blocks",
          "tl.atomic_add(total_ptr, tl.sum(x))",
          "tl.store(total_ptr, tl.load(total_ptr) + tl.sum(x))"),
    wrong("shares", "every program adds up everything", "wasteful", "two whole blocks",
          "    tl.atomic_add(total_ptr, tl.sum(x))\n",
          "    total = 0.0\n    for start in range(0, n, BLOCK):\n"
          "        at = start + tl.arange(0, BLOCK)\n"
          "        total += tl.sum(tl.load(x_ptr + at, mask=at < n, other=0.0))\n",
          "tl.load(total_ptr)", "total", file="starter"),
    wrong("padded_softmax", "no maximum", VALUE, "logits near 1,000", "x - tl.max(x)", "x"),
    wrong("padded_softmax", "the load's mask on the store", UNWRITTEN, "rows of several lengths",
          "mask=cols < n_cols", "mask=cols < length"),
    wrong("padded_softmax", "padding under the maximum", VALUE, "logits near −1,000",
          "mask=cols < length", "mask=cols < n_cols",
          "tl.exp(x - tl.max(x))", "tl.where(cols < length, tl.exp(x - tl.max(x)), 0.0)"),
    wrong("padded_softmax", "minus infinity added to the padding", VALUE, "NaN in the padding",
          "mask=cols < length", "mask=cols < n_cols",
          "    weights =", f"    x += tl.where(cols < length, 0.0, {NEGATIVE})\n    weights ="),
    wrong("logsumexp", "no rescaling", VALUE, "rows that keep rising",
          " * tl.exp(top - new_top)", ""),
    wrong("logsumexp", "a maximum that goes down", VALUE, "rows that fall steeply",
          "tl.maximum(top, tl.max(x))", "tl.max(x)"),
    wrong("logsumexp", "a maximum that starts at zero", VALUE, "logits near −1,000",
          f"top = {NEGATIVE}", "top = 0.0"),
    wrong("logsumexp", "two passes", "wasteful", "one whole block", "    total = 0.0\n",
          "    for start in range(0, n_cols, BLOCK):\n"
          "        at = start + tl.arange(0, BLOCK)\n"
          f"        x = tl.load(x_ptr + row * n_cols + at, mask=at < n_cols, other={NEGATIVE})\n"
          "        top = tl.maximum(top, tl.max(x))\n    total = 0.0\n"),
    wrong("pooling", "neither sum rescaled", VALUE, "random scores", " * shrink", ""),
    wrong("pooling", "no maximum at all", VALUE, "scores near 500",
          "tl.maximum(top, tl.max(scores))", "0.0"),
    wrong("linear", "w not transposed", VALUE, "one whole tile",
          "cols * K + ks[:, None]", "ks[:, None] * N + cols"),
    wrong("linear", "no mask along K", VALUE, "a ragged K",
          " & (ks[None, :] < K)", "", "(ks[:, None] < K) & ", ""),
    wrong("linear", "zeros in only one tile", UNDEFINED, "a ragged K",
          "w_inside, other=0.0", "w_inside"),
    wrong("linear", "an fp16 accumulator", VALUE, "sums above 65,504, and every edge ragged",
          "tl.float32", "tl.float16", "tl.dot(x, w)", "tl.dot(x, w).to(tl.float16)"),
    wrong("attention", "no scale", VALUE, "one whole tile", " * scale", ""),
    wrong("attention", "masked keys left with a score of zero", VALUE, "one query and one key",
          f"tl.where(real[None, :], scores, {NEGATIVE})", "scores"),
    wrong("attention", "a maximum broadcast the wrong way", VALUE, "one whole tile",
          "new_top[:, None]", "new_top"),
    wrong("attention", "values not rescaled", VALUE, "two whole tiles of keys",
          " * shrink[:, None]", ""),
    wrong("attention", "masked after the maximum", VALUE, "scores near −200",
          f"tl.where(real[None, :], scores, {NEGATIVE})", "scores",
          "tl.exp(scores - new_top[:, None])",
          "tl.where(real[None, :], tl.exp(scores - new_top[:, None]), 0.0)"),

    wrong("starts", "where each text ends", VALUE, "four texts", "ends - lengths", "ends"),
    wrong("starts", "stored one place along", UNWRITTEN, "four texts",
          "offsets, ends - lengths, mask=cols < n", "offsets + 1, ends, mask=cols + 1 < n"),

    wrong("rewards", "the blocks from left to right", VALUE, "two blocks",
          "(n_blocks - 1 - i)", "i"),
    wrong("rewards", "only the last block is carried", VALUE, "three blocks",
          "later +=", "later ="),
    wrong("rewards", "no filler", UNDEFINED, RAGGED, ", other=0.0", ""),

    wrong("drawdown", "a carry that starts at zero", VALUE, "all below zero",
          f"best = {NEGATIVE}", "best = 0.0"),
    wrong("drawdown", "only the last block is carried", VALUE, "an early peak",
          "tl.max(highest)", "tl.max(x)"),

    wrong("restarts", "the flag of the left part", VALUE, "two texts",
          "left_restarts | right_restarts", "left_restarts"),
    wrong("restarts", "both must restart", VALUE, "two texts",
          "restarts | right", "restarts & right"),

    wrong("fading", "right only from left to right", VALUE, "one block",
          "tl.associative_scan((decays, x), 0, compose)",
          "tl.cumprod(decays, 0), tl.associative_scan((decays, x), 0, compose)[1]",
          "left_keep * right_keep,", "right_keep,"),
    wrong("fading", "a carry that does not fade", VALUE, "three blocks", "keep * before", "before"),
    wrong("fading", "dividing by powers of the decay", VALUE, "no memory at all",
          "totals += keep * before", "totals = keep * (before + tl.cumsum(x / keep, 0))"),

    wrong("decays", "a mask that multiplies", VALUE, "a head that forgets quickly",
          "left[:, None] / left[None, :]", "tl.exp(left[:, None] - left[None, :])",
          "tl.exp(tl.cumsum(g, 0))", "tl.cumsum(g, 0)", file="starter"),
    wrong("decays", "differences of running sums", VALUE, "a state that is cleared",
          "tl.cumsum(tl.where(rows > cols, g[:, None], 0.0), 0)",
          "tl.cumsum(g, 0)[:, None] - tl.cumsum(g, 0)[None, :]"),
    wrong("decays", "a value that its own token fades", VALUE, "halving",
          "rows > cols", "rows >= cols"),

    wrong("overwrite", "adding the value", VALUE, "a key that picks one row",
          "v - tl.sum(k[:, None] * state, 0)", "v"),
    wrong("overwrite", "the error before the decay", VALUE, "with decay",
          "decay * tl.load", "tl.load", "cells, state +", "cells, decay * state +"),

    wrong("greedy", "an index within the block", VALUE, "the winner in the second of three blocks",
          "start + tl.argmax", "tl.argmax"),
    wrong("greedy", "the last of equals", VALUE, "a tie between blocks",
          "top > best", "top >= best"),
    wrong("greedy", "a filler of zero", VALUE, "ragged, and all below zero",
          f"other={NEGATIVE}", "other=0.0"),

    wrong("draw", "weights taken for probabilities", VALUE, "weights that sum to 16",
          "u * tl.max(ends)", "u"),
    wrong("draw", "a stretch that includes its end", VALUE, "tokens with no weight",
          "(ends > u * tl.max(ends)) & (weights > 0)", "ends >= u * tl.max(ends)"),

    wrong("trimmed_mean", "a filler of zero", VALUE, "the median of five", 'float("inf")', "0.0"),
    wrong("trimmed_mean", "cut from the end of the block", VALUE, "the median of five",
          "cols < n - k", "cols < BLOCK - k"),

    wrong("expert_load", "the fillers are counted", VALUE, RAGGED, "BINS, mask=inside", "BINS"),
    wrong("expert_load", "every bin is added", STRAY, "five experts",
          "mask=bins < n_experts, ", ""),

    wrong("queue", "no carry", VALUE, "two blocks", "waiting + tl", "tl"),
    wrong("queue", "one too many is kept", VALUE, "a full queue", "places < cap", "places <= cap"),
    wrong("queue", "the filler is an expert", STRAY, RAGGED, "other=-1", "other=0"),

    wrong("mix", "a dropped pick is loaded", STRAY, "a dropped pick", "row >= 0", "row >= -1"),
    wrong("mix", "0 / 0", VALUE, "a token with no expert", "tl.where(kept > 0, kept, 1.0)", "kept"),

    wrong("slots", "counting from the first new token", VALUE, "three decodes",
          "length - end + tokens", "tokens - begin"),
    wrong("slots", "the first row of the table", VALUE, "two whole prompts",
          "sequence * max_pages + ", ""),

    wrong("sink", "a sink in every part", VALUE, "four equal parts",
          "tl.sum(weights) + tl.exp(sink - top)", "tl.sum(weights + tl.exp(sink - top))"),
    wrong("sink", "a maximum of the parts alone", VALUE, "a head with no keys",
          "tl.maximum(tl.max(lse), sink)", "tl.max(lse)"),

    wrong("to_bytes", "adding a half", VALUE, "below zero", "libdevice.rint(steps)", "steps + 0.5"),
    wrong("to_bytes", "C's round", VALUE, "exactly halfway", ".rint", ".round"),
    wrong("to_bytes", "down to -128", VALUE, "too large for a byte", "-127.0", "-128.0"),

    wrong("block_scales", "each row's first scale", VALUE, "one row of two blocks",
          "n_blocks + step", "n_blocks"),
    wrong("block_scales", "scales stored by step", VALUE, "three rows of two blocks",
          "rows * n_blocks + step", "step * M + rows"),

    wrong("zero_point", "only the last step's weights", VALUE, "two steps along K",
          "w_sums +=", "w_sums ="),
    wrong("zero_point", "the correction is added", VALUE, "small codes", "total -=", "total +="),

    wrong("dither", "a conversion for a bitcast", VALUE, "a quarter of the way from 128 to 129",
          "tl.int32, bitcast=True", "tl.int32"),
    wrong("dither", "all of the noise", VALUE, "noise in all 32 bits", "(noise & 0xFFFF)", "noise"),

    wrong("lion", "zero has a sign", VALUE, "weights with no gradient yet",
          "blend > 0", "blend >= 0"),
    wrong("lion", "the momentum is updated first", VALUE, "momentum against the gradient",
          "beta1 * m", "beta1 * (beta2 * m + (1 - beta2) * grad)"),

    wrong("image_filter", "a mask on the offset alone", VALUE, "the neighbor on the left",
          "mask=in_image", "mask=(h * W + w >= 0) & (h * W + w < H * W)"),
    wrong("image_filter", "a flipped filter", VALUE, "the neighbor on the left",
          "+ r * 3 + s", "+ 8 - r * 3 - s"),

    wrong("moving_sum", "the first total is taken off early windows", VALUE, "a width of 2",
          "tl.where(cols >= width, earlier, 0.0)", "earlier"),
    wrong("moving_sum", "a second load", OVER, "longer rows",
          "tl.gather(totals, tl.maximum(cols - width, 0), axis=0)",
          "tl.cumsum(tl.load(x_ptr + offsets - width, (cols >= width) & (cols < n), 0.0), 0)"),

    wrong("clipped_step", "a small gradient is stretched", VALUE, "a norm under the limit",
          "tl.maximum(tl.sqrt(tl.load(total_ptr)), max_norm)", "tl.sqrt(tl.load(total_ptr))"),
    wrong("clipped_step", "the gradient is kept in out", OVER, "twenty blocks",
          "    tl.atomic_add(", "    tl.store(out_ptr + offsets, grad, mask=offsets < n)\n"
          "    tl.atomic_add(",
          "(grad_ptr, total_ptr, n", "(grad_ptr, out_ptr, total_ptr, n",
          "(grad, total, n", "(grad, out, total, n"),

    wrong("positives", "no carry between blocks of counts", VALUE,
          "more blocks than a block has elements", "before + tl.cumsum", "tl.cumsum"),
    wrong("positives", "each program adds up all earlier counts", OVER, "forty blocks",
          "    ranks = tl.cumsum((x > 0).to(tl.int32), axis=0) - 1\n",
          "    ranks = tl.cumsum((x > 0).to(tl.int32), axis=0) - 1\n"
          "    for first in range(0, tl.program_id(0), BLOCK):\n"
          "        blocks = first + tl.arange(0, BLOCK)\n"
          "        ranks += tl.sum(tl.load(starts_ptr + blocks, blocks < tl.program_id(0), 0))\n",
          " + tl.load(starts_ptr + tl.program_id(0))", "", "(x, starts, out", "(x, counts, out",
          "starts_kernel[(1,)](counts, starts, n_blocks, BLOCK=block)", ""),
    wrong("positives", "PyTorch scans the counts", "error", "one block",
          "starts_kernel[(1,)](counts, starts, n_blocks, BLOCK=block)",
          "starts = counts.cumsum(0) - counts"),

    wrong("heat", "the space beyond the ends warms up", VALUE, "two steps, and cold ends",
          "tl.where(in_rod, (left + x + right) / 3, 0.0)", "(left + x + right) / 3"),
    wrong("heat", "a launch for each step", OVER, "four steps",
          "heat_kernel[(triton.cdiv(n, block - 2 * steps),)](x, out, n, STEPS=steps, BLOCK=block)",
          "for y in [*(torch.empty_like(x) for _ in range(steps - 1)), out]:\n"
          "        heat_kernel[(triton.cdiv(n, block - 2),)](x, y, n, STEPS=1, BLOCK=block)\n"
          "        x = y"),
]

RIGHT = [
    right("copy", "two programs that take turns",
          "    offsets = tl.program_id(0) * BLOCK +",
          "    for i in range(tl.program_id(0), tl.cdiv(n, BLOCK), tl.num_programs(0)):\n"
          "        offsets = i * BLOCK +",
          "    inside", "        inside", "    x = ", "        x = ", "    tl.st", "        tl.st",
          "triton.cdiv(n, block)", "2"),
    right("copy", "clamped offsets in place of a mask",
          "inside = offsets < n", "offsets = tl.minimum(offsets, n - 1)", ", mask=inside", ""),
    right("leaky_relu", "a grid function, a spare program and launch options",
          "(triton.cdiv(n, block),)", 'lambda meta: (n // meta["BLOCK"] + 1,)',
          "BLOCK=block", "BLOCK=block, num_warps=2"),
    right("reverse", "reversed in the store", "x_ptr + (n - 1 - offsets)", "x_ptr + offsets",
          "out_ptr + offsets", "out_ptr + n - 1 - offsets"),
    right("differences", "tl.where in place of other=", ", other=0.0", "",
          "x - before", "tl.where(offsets > 0, x - before, x)"),
    right("blend", "the limit moved", "start + places < n", "places < n - start"),
    right("diagonal", "64-bit offsets", "tl.program_id(0)", "tl.program_id(0).to(tl.int64)"),
    right("transpose", "the kernel's axes swapped", "in x.shape", "in out.shape",
          "rows = tl.program_id(0)", "rows = tl.program_id(1)",
          "cols = tl.program_id(1)", "cols = tl.program_id(0)"),
    right("pick_labels", "two tests in the mask", ", other=-100", "",
          "labels != -100", "inside & (labels != -100)"),
    right("row_range", "two loads", 'tl.where(inside, x, float("inf"))',
          'tl.load(x_ptr + row * n_cols + cols, mask=inside, other=float("inf"))'),
    right("column_means", "a tile of totals", "(BLOCK,), tl", "(BLOCK, BLOCK), tl",
          "tl.sum(tl.load(x_ptr + offsets, mask=inside, other=0.0), axis=0)",
          "tl.load(x_ptr + offsets, mask=inside, other=0.0)",
          "total / n_rows", "tl.sum(total, axis=0) / n_rows"),
    right("histogram", "counted within the block first",
          'tl.atomic_add(out_ptr + labels, 1, mask=inside, sem="relaxed")',
          "bins = tl.arange(0, BLOCK)\n"
          "    hits = (labels[:, None] == bins[None, :]) & inside[:, None]\n"
          "    tl.atomic_add(out_ptr + bins, tl.sum(hits.to(tl.int32), 0), mask=bins < n_bins)",
          "out_ptr, n,", "out_ptr, n, n_bins,", "out, n,", "out, n, n_bins,"),
    right("shares", "a helper function, and a reciprocal",
          "x / tl.load(total_ptr)", "x * inverse(total_ptr)",
          "def launch", "@triton.jit\ndef inverse(ptr):\n    return 1 / tl.load(ptr)\ndef launch"),
    right("padded_softmax", "through the log-sum-exp",
          "weights / tl.sum(weights)", "tl.exp(x - (tl.max(x) + tl.log(tl.sum(weights))))"),
    right("padded_softmax", "everything loaded, and tl.where",
          f"mask=cols < length, other={NEGATIVE})",
          f"mask=cols < n_cols)\n    x = tl.where(cols < length, x, {NEGATIVE})"),
    right("logsumexp", "each block's own log-sum-exp",
          "tl.sum(tl.exp(x - new_top))",
          "tl.sum(tl.exp(x - tl.max(x))) * tl.exp(tl.max(x) - new_top)"),
    right("linear", "tl.trans, and the accumulator passed to tl.dot",
          "w_ptr + cols * K + ks[:, None], mask=w_inside",
          "w_ptr + tl.trans(cols) * K + ks[None, :], mask=tl.trans(w_inside)",
          "total += tl.dot(x, w)", "total = tl.dot(x, tl.trans(w), total)"),
    right("attention", "base 2, and the second product in fp32",
          "* scale", "* (scale * 1.4426950408889634)", "tl.exp(", "tl.exp2(",
          "weights.to(tl.float16), v", 'weights, v.to(tl.float32), input_precision="ieee"'),
    right("restarts", "the latest start, by a running maximum",
          "tl.where(right_restarts, right_count, left_count + right_count)",
          "tl.maximum(left_count, right_count)",
          "(ones, is_first)", "(cols * is_first, is_first)", "counts - 1", "cols - counts"),
    right("drawdown", "a scan of a tile, and a function that branches",
          "return tl.maximum(a, b)", "return a if a > b else b",
          "tl.associative_scan(x, 0, larger)",
          "tl.reshape(tl.associative_scan(x[None, :], 1, larger), (BLOCK,))"),
    right("decays", "differences, with a floor under g",
          "sums = tl.cumsum(tl.where(rows > cols, g[:, None], 0.0), 0)",
          "log = tl.cumsum(tl.maximum(g, -128.0), 0)\n    sums = log[:, None] - log[None, :]"),
    right("greedy", "the maximum with its index",
          "top = tl.max(logits)", "top, index = tl.max(logits, 0, return_indices=True)",
          "tl.argmax(logits, axis=0)", "index"),
    right("draw", "counting the stretches that end earlier",
          "tl.min(tl.where(is_past, cols, n - 1))", "tl.sum((ends <= u * tl.sum(weights)) * 1)"),
    right("clipped_step", "a total made like an input",
          "torch.zeros(1, device=w.device)", "w.new_zeros(1)"),
]
# fmt: on
