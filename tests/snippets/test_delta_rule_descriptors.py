"""Triton 3.6's ptxas can build a product's descriptor from a register that it never set.

On Hopper, a descriptor tells the tensor cores where a tile lies in shared memory. Its upper word is
a constant of the layout, so a wrong one shows in the machine code. Run as a script, with the
interpreter off, this file prints how many are wrong in each of the gated delta rule's kernels.
"""

import json
import random
import re
import sys
from collections import defaultdict

import torch

import forks
from triton_measured.records.project import Project
from triton_measured.tritons import environment
from triton_measured.verify.compiler_output import cuobjdump
from triton_measured.verify.loading import load_module
from triton_measured.verify.offline import TARGETS, compiling_for


def test_every_descriptor_is_sound():
    assert json.loads(forks.output(__file__, env=environment("3.6", False))) == [0] * 5


def test_with_32_columns_at_a_time_the_gradients_would_be_wrong():
    *others, gradients = json.loads(forks.output(__file__, 32, env=environment("3.6", False)))
    assert others == [0] * 4
    assert gradients > 0


def after(place, count=1):
    """The name of a later register, or of a later word of the stack."""
    if stack := re.fullmatch(r"\[R1\+?(\w*)\]", place):
        return f"stack {int(stack[1] or '0', 16) // 4 + count}"
    return re.sub(r"\d+$", lambda number: str(int(number[0]) + count), place)


def wrong_descriptors(sass):
    """Follows constants through the code once. All that is not a constant gets a random value."""
    draw = random.Random(0).getrandbits
    values, wrong = defaultdict(lambda: draw(32), RZ=0, URZ=0), 0

    def read(operand):
        return int(operand, 16) % 2**32 if "0x" in operand[:3] else values[operand]

    listing = re.findall(r"/\*[0-9a-f]+\*/ +(?:@\S+ )?(\S+) (.*?) *;", sass.replace(".reuse", ""))
    for name, text in listing:
        target, *sources = (operand.strip() for operand in text.split(","))
        width = 4 if ".128" in name else 2 if re.search(r"\.64|WIDE", name) else 1
        if name.startswith("HGMMA"):
            first = re.search(r"gdesc\[(\w+)", text)[1]
            for offset in (1, 3) if "gdesc" in sources[0] else (3,):
                wrong += bool(read(after(first, offset)) & 0x3FFF0000)
        elif name in ("MOV", "UMOV", "R2UR"):
            values[target] = read(sources[0])
        elif name.startswith("IMAD") and sources[:2] == ["RZ", "RZ"]:
            values[target] = read(sources[2])
        elif name.endswith("IADD3.X"):
            values[target] = sum(map(read, sources[:3])) % 2**32
        elif name.endswith("LOP3.LUT") and sources[3] == "0x3c":
            values[target] = read(sources[0]) ^ read(sources[1])
        elif name.startswith(("STL", "LDL")):  # a spill, and its way back
            for i in range(width):
                values[after(target, i)] = values[after(sources[0], i)]
        elif name == "CS2R" and sources == ["SRZ"]:
            values[target] = values[after(target)] = 0
        elif name == "UIADD3.64":
            values[after(target)], values[target] = read(after(sources[0])), draw(32)
        elif re.fullmatch(r"U?R\d+", target):
            values |= {after(target, i): draw(32) for i in range(width)}
    return wrong


if __name__ == "__main__":
    module = load_module(Project.locate().find_snippet("gated_delta_rule").file)
    if sys.argv[1:]:
        choose, tile = module.choose_tiles, module.Tile(int(sys.argv[1]), 4, 2)
        module.choose_tiles = lambda *sizes: (choose(*sizes)[0], tile)
    with compiling_for(TARGETS["sm_90"]) as kernels:
        x = torch.empty(4, 64, 32, 128, dtype=torch.bfloat16, requires_grad=True)
        out, _ = module.gated_delta_rule(x, x, x, x[..., 0].float(), x[..., 0])
        out.sum().backward()
    print(json.dumps([wrong_descriptors(cuobjdump(kernel, "-sass")) for kernel in kernels]))
