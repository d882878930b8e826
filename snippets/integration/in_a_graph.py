"""Many small launches, recorded once as a CUDA graph and then replayed as one.

x: a contiguous tensor of fp32, fp16 or bf16. Graphs need a GPU; the interpreter runs only the loop.
"""

from collections.abc import Callable

import torch
import triton
import triton.language as tl

INTERPRETED = triton.knobs.runtime.interpret
LAYERS = 100

Model = Callable[[torch.Tensor], torch.Tensor]


@triton.jit
def flip_sign_kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + places, mask=places < n).to(tl.float32)
    tl.store(y_ptr + places, -x, mask=places < n)


def model(x: torch.Tensor) -> torch.Tensor:
    """Stands in for a network of many small layers."""
    for _ in range(LAYERS):
        y = torch.empty_like(x)
        with torch.cuda.device_of(x):
            flip_sign_kernel[(triton.cdiv(x.numel(), 1024),)](x, y, x.numel(), BLOCK=1024)
        x = y
    return x


def graphed(model: Model, example: torch.Tensor) -> Model:
    fixed_input = example.clone()
    model(fixed_input)  # compile and autotune first: neither may happen during the capture
    graph = torch.cuda.CUDAGraph()
    # Left alone, the capture would watch a stream of the current GPU, wherever the tensors are.
    with torch.cuda.device_of(example), torch.cuda.graph(graph, stream=torch.cuda.Stream()):
        fixed_output = model(fixed_input)

    def replay(x: torch.Tensor) -> torch.Tensor:
        fixed_input.copy_(x)  # the graph knows addresses, not tensors
        graph.replay()
        return fixed_output.clone()  # or the next replay would overwrite it

    return replay


if __name__ == "__main__":
    if not (INTERPRETED or torch.cuda.is_available()):
        raise SystemExit("No GPU found. Set TRITON_INTERPRET=1 to run this file on the CPU.")
    device = "cpu" if INTERPRETED else "cuda"
    x = torch.arange(4.0, device=device)
    run = model if INTERPRETED else graphed(model, torch.zeros_like(x))
    assert torch.equal(run(x), x)
    print(f"{LAYERS} changes of sign give x again,", "in a loop" if INTERPRETED else "from a graph")
