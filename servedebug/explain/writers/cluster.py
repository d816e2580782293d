"""What Kubernetes, Knative and KServe's controller say when a model's pod doesn't come up."""

from servedebug.core.cause import Cause
from servedebug.explain.patterns import RELEASES_DIFFER, Rows, wrapper

_cluster = Rows("model-unavailable")

PATTERNS = (
    _cluster(
        r"no matches for kind \"(?P<name>\w+)\" in version \"(?P<version>[^\"]{1,100})\"",
        "the cluster has no definition of {name} in {version}: its CRDs aren't installed, or are of another release",
        "Install them first. `kubectl api-resources` lists the versions that the cluster has.",
        sample='no matches for kind "InferenceService" in version "serving.kserve.io/v1beta1"',
    ),
    Rows("model-unavailable", RELEASES_DIFFER)(
        r"[Ee]xactly one of \[[\w, ]+\] must be specified in \w+Spec",
        "the InferenceService names no predictor that this KServe knows, or two; a release before 0.8 doesn't "
        "know `model:`",
        "Upgrade KServe, or name one framework under `predictor:`, and check the indentation.",
        sample="Exactly one of [SKLearn, XGBoost, Tensorflow, PyTorch, Triton, ONNX, PMML, LightGBM, Paddle, PodSpec] "
        "must be specified in PredictorSpec",
    ),
    _cluster(
        r"failed calling webhook \"?(?P<name>[\w.-]+)",
        "Kubernetes can't reach the webhook {name}: its controller isn't ready, its certificate is missing, or "
        "a firewall is between",
        "Check that the controller's pod and cert-manager are running, and that the control plane may reach the"
        " webhook's port.",
        sample='Internal error occurred: failed calling webhook "inferenceservice.kserve-webhook-server.defaulter": '
        "connection refused",
    ),
    _cluster(
        r"failed to resolve image to digest|ImagePullBackOff|ErrImagePull|pull access denied for|"
        r"manifest for \S+ not found",
        "the image can't be fetched: its name or tag is wrong, or the registry wants credentials",
        "Check the name and give a pull secret. Knative looks up the tag itself, unless the registry is in "
        "registries-skipping-tag-resolving.",
        sample='Unable to fetch image "shop/iris:1": failed to resolve image to digest',
    ),
    _cluster(
        r"nodes are available: .{0,200}?Insufficient (?P<name>[\w./]*\w)",
        "no node has enough free {name} for the pod",
        "Ask for less, or add a node. A GPU also needs NVIDIA's device plugin.",
        sample="0/3 nodes are available: 3 Insufficient nvidia.com/gpu.",
    ),
    _cluster(
        r"ServerlessModeRejected|It is not possible to use \w+ deployment mode when Knative",
        "KServe is set to deploy through Knative, which isn't installed",
        "Install Knative Serving, or set the annotation serving.kserve.io/deploymentMode to RawDeployment.",
        sample="It is not possible to use Serverless deployment mode when Knative Services are not available",
    ),
    wrapper(
        r"IngressNotConfigured|Ingress has not yet been reconciled|Waiting for load balancer to be ready",
        Cause(
            "model-unavailable",
            None,
            "Knative's network layer hasn't made a route to the service",
            "Check that Istio or Kourier and its Knative controller are running, and that config-network names that"
            " one.",
        ),
        sample="IngressNotConfigured Ingress has not yet been reconciled.",
    ),
    wrapper(
        r"RevisionMissing|RevisionFailed|does not have any ready Revision|Initial scale was never achieved|"
        r"CrashLoopBackOff|Back-off restarting failed container|(?:Readiness|Liveness|Startup) probe failed",
        Cause(
            "model-unavailable",
            "log-only",
            "the pod never became ready: a container exits, or the model loads for longer than the probes allow",
            "Pass `kubectl logs POD --all-containers --previous` to `servedebug explain -`.",
        ),
        sample='Configuration "iris-predictor" does not have any ready Revision.',
    ),
    _cluster(
        r"Failed to download from (?P<path>\S+) any files",
        "Seldon's agent found no files at the model's storageUri {path}",
        "Check the path, and the secret that rclone reads it with.",
        sample="Failed to download from gs://seldon-models/triton/simples any files",
    ),
)
