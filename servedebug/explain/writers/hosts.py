"""What the container, the NVIDIA driver and the storage say when a server can't start."""

from servedebug.explain.patterns import (
    RELEASES_DIFFER,
    Rows,
)

_host = Rows("model-unavailable")

PATTERNS = (
    _host(
        r"could not select device driver .{0,20}with capabilities|[Uu]nknown (?:or invalid )?runtime (?:name:|"
        r"specified) nvidia|"
        r"nvidia-container-cli: initialization error",
        "Docker can't give the container a GPU: the NVIDIA Container Toolkit or the driver is missing",
        "Install both and restart Docker, or leave --gpus out to run on the CPU.",
        sample='docker: Error response from daemon: could not select device driver "" with capabilities: [[gpu]].',
    ),
    _host(
        r"was built for NVIDIA Driver Release (?P<want>\d[\d.]*\d) or later, but "
        r"version (?P<got>\d[\d.]*\d) was detected",
        "the image needs the NVIDIA driver {want} or later, and the machine has {got}",
        "Upgrade the driver, or use an older image.",
        cause=RELEASES_DIFFER,
        sample="This container was built for NVIDIA Driver Release 535.54 or later, but version 470.82.01 was "
        "detected and compatibility mode is UNAVAILABLE.",
    ),
    _host(
        r"Driver is present, but CUDA failed to initialize|unable to get number of CUDA devices|"
        r"unsupported display driver / cuda driver combination|forward compatibility was attempted on non supported|"
        r"unsatisfied condition: cuda>=|Driver/library version mismatch",
        "CUDA can't start in the container: the driver doesn't fit the image, or isn't working",
        "Run nvidia-smi in the container. Use a driver that the image's release notes list, and restart after an "
        "update. A machine with NVSwitch needs its fabric manager.",
        sample="ERROR: The NVIDIA Driver is present, but CUDA failed to initialize. "
        " GPU functionality will not be available.",
    ),
    _host(
        r"exec format error|requested image's platform \(\S+\) does not match the detected host|"
        r"qemu: uncaught target signal",
        "the image was built for another kind of processor, as an x86 image on Apple silicon is",
        "Use an image for the machine's own platform.",
        sample="qemu: uncaught target signal 6 (Aborted) - core dumped",
    ),
    _host(
        r"(?P<name>tritonserver|trtserver|tensorflow_model_server)\"?: (?:command |executable file )?not found",
        "there is no {name} on the PATH there",
        "Run it inside the server's image, not the SDK's. Triton's binary was trtserver up to 20.03.",
        sample="bash: tritonserver: command not found",
    ),
    Rows("wrong-layout")(
        r"bind source path does not exist|includes invalid characters for a local volume name|"
        r"mount path must be absolute",
        "Docker can't mount the model's folder",
        "Give the folder by its absolute path, as with $(pwd)/models, and check that it exists.",
        sample='docker: Error response from daemon: invalid mount config for type "bind": bind source path does not '
        "exist: /tmp/churn.",
    ),
    _host(
        r"Unable to locate credentials|InvalidAccessKeyId|SignatureDoesNotMatch|NoSuchBucket|"
        r"\(AccessDenied\) when calling the (?:List|Get|Head)|"
        r"Anonymous credentials cannot be refreshed|Anonymous caller does not have storage",
        "the model can't be fetched from the object store: the credentials are missing or refused, or "
        "the path is wrong",
        "Check the bucket's path, and give the server, or its service account, a key that may list and read it.",
        sample="Unable to locate credentials",
    ),
    Rows("connection-failed", "unavailable")(
        r"Too many open files",
        "the process has more connections and files open than its limit allows",
        "Keep one client, and don't make one for each request. Raise the limit with --ulimit nofile=65535.",
        sample="Error from accept() call: Too many open files",
    ),
    _host(
        r"compiled to use (?P<name>\w+) instructions, but these aren't available|"
        r"built for CPUs supporting at least the (?P<name_2>\w+) instruction set",
        "the server was built for processors with {name}, which this one, or its virtual machine, lacks",
        "Use another machine, pass the host's CPU through to the virtual machine, or build the server without {name}.",
        sample="The TensorFlow library was compiled to use AVX instructions, but these aren't available on your "
        "machine.",
    ),
    Rows("launch-mount")(
        r"docker: invalid reference format",
        "Docker took a part of the command for the image's name: a path has a space, or a variable or line "
        "break is wrong",
        'Quote the mount, as -v "$(pwd)/models:/models", and put nothing after a backslash that ends a line.',
        sample="docker: invalid reference format.",
    ),
    _host(
        r"Unable to locate package tensorflow-model-server",
        "apt doesn't know TF Serving's package source, which has builds for x86-64 only",
        "Add that source and its key, and run apt-get update, or use the tensorflow/serving image.",
        sample="E: Unable to locate package tensorflow-model-server",
    ),
    _host(
        r"Could not connect to the endpoint URL|An error occurred \(40[34]\) when calling the (?:Head|Get|List)|"
        r"Curl returned error code \d+",
        "the model can't be fetched from the object store: its address, the path or the credentials are wrong",
        "Check the endpoint, the region, whether it uses HTTPS, and that the key may list and read the path.",
        sample="botocore.exceptions.EndpointConnectionError: Could not connect to the endpoint URL: "
        '"https://store:9000/models"',
    ),
    _host(
        r"(?P<path>[^\s:;\"]{1,300}); Permission denied",
        "the server's user isn't allowed to read {path}",
        "Make the model's files readable and its folders searchable, as chmod -R a+rX does.",
        sample="Permission denied: /models/churn/1/saved_model.pb; Permission denied",
    ),
    _host(
        r"Unable to set NUMA memory policy",
        "the container isn't allowed to set the NUMA policy that --host-policy asks for",
        "Start it with --cap-add SYS_NICE, or leave the policy out.",
        sample="Internal: Unable to set NUMA memory policy: Operation not permitted",
    ),
)
