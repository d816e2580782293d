"""The small text that Git LFS leaves in a checkout in the place of a large file."""

START = b"version https://git-lfs"
PROBLEM = "is a Git LFS pointer, not the file itself"
HELP = "Run `git lfs pull` to fetch the file."
