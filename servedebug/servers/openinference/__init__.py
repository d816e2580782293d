"""The Open Inference (KServe v2) wire format, which several servers share. Their rules stay apart."""

SERVICE = "/inference.GRPCInferenceService/"
STREAM_RPC = "ModelStreamInfer"
