"""What the job's processes share. Nothing here may start CUDA, which does not survive a fork."""

import torch._dynamo
import torch._inductor.codecache
import torch._inductor.compile_fx
import triton.runtime.cache

import triton_measured.run.session  # noqa: F401

# Each hashes its compiler's files, to name what it caches, and remembers the result.
torch._inductor.codecache.torch_key()
triton.runtime.cache.triton_key()
