"""HTTP and gRPC: addresses, credentials, TLS, time-outs and retries."""
