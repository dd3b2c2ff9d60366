import os

# Kernels inherit this. Whether a bar appears depends on the machine's speed, and nbval compares it.
os.environ["TQDM_DISABLE"] = "1"
