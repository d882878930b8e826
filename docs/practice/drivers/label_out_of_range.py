"""A label out of range."""

from snippets.pitfalls.label_out_of_range import loss_kernel
from triton_measured.browser.arrays import empty, tensor

log_probs = tensor([[-0.5, -1.5, -2.0], [-0.25, -2.0, -2.5]])
labels = tensor([3, 1])
n_rows, n_classes = log_probs.shape
losses = empty(n_rows)
loss_kernel[(n_rows,)](log_probs, labels, losses, n_classes)
print(losses)
