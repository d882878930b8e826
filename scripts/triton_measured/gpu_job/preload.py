"""What the job's processes share. Nothing here may start CUDA, which does not survive a fork."""

import atexit
import gc

import torch._dynamo
import torch._inductor.codecache
import triton.runtime.cache

# Each hashes its compiler's files, to name what it caches, and remembers the result.
torch._inductor.codecache.torch_key()
triton.runtime.cache.triton_key()
gc.freeze()  # or each fork's collector would walk, and so copy, all that has been imported
atexit.register(gc.unfreeze)  # or Triton's native library reports its objects as leaked
