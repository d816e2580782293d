"""A user's file, turned into bytes or arrays."""

FORMATS = ("json", "jsonl", "curl", "py", "npy", "npz", "csv", "tsv", "parquet", "perf-analyzer", "grpc")
