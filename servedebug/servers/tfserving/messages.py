"""The few TensorFlow and TF Serving messages that we read, with only the fields that we need."""

from functools import cache

from servedebug.formats.proto.classes import Messages
from servedebug.formats.proto.tf_example import EXAMPLE_MESSAGES
from servedebug.servers.tfserving.datatypes import NUMBERS

WARM_UP_FILE = "assets.extra/tf_serving_warmup_requests"  # a TFRecord file of PredictionLog messages
TENSORS = {
    "Dim": "size=1:int64 name=2:string",
    "TensorShapeProto": "dim=2:Dim[] unknown_rank=3:bool",
    "TensorProto": (
        "dtype=1:DataType tensor_shape=2:TensorShapeProto version_number=3:int32 tensor_content=4:bytes "
        "float_val=5:float[] double_val=6:double[] int_val=7:int32[] string_val=8:bytes[] scomplex_val=9:float[] "
        "int64_val=10:int64[] bool_val=11:bool[] dcomplex_val=12:double[] half_val=13:int32[] "
        "uint32_val=16:uint32[] uint64_val=17:uint64[]"
    ),
    "Opaque": "",
    "TensorInfo": (
        "name=1:string dtype=2:DataType tensor_shape=3:TensorShapeProto coo_sparse=4:Opaque composite_tensor=5:Opaque"
    ),
    "SignatureDef": "inputs=1:TensorInfo{} outputs=2:TensorInfo{} method_name=3:string defaults=4:Opaque{}",
}
# The graph stays bytes until it is needed, as it can be a gigabyte.
SAVED_MODEL = {
    "SavedModel": "meta_graphs=2:MetaGraphDef[]",
    "MetaGraphDef": (
        "meta_info_def=1:MetaInfoDef graph_def=2:bytes collection_def=4:CollectionDef{} signature_def=5:SignatureDef{} "
        "asset_file_def=6:AssetFileDef[]"
    ),
    "MetaInfoDef": "tags=4:string[]",
    "CollectionDef": "node_list=1:NodeList any_list=5:AnyList",
    "NodeList": "value=1:string[]",
    "AnyList": "value=1:Any[]",
    "AssetFileDef": "tensor_info=1:TensorInfo filename=2:string",
    "GraphDef": "node=1:NodeDef[] library=2:FunctionDefLibrary",
    "NodeDef": "name=1:string op=2:string input=3:string[] attr=5:AttrValue{}",
    "AttrValue": (
        "list=1:ListValue s=2:bytes? i=3:int64? f=4:float? b=5:bool? type=6:DataType? shape=7:TensorShapeProto "
        "tensor=8:TensorProto func=10:NameAttrList"
    ),
    "ListValue": (
        "s=2:bytes[] i=3:int64[] f=4:float[] type=6:DataType[] shape=7:TensorShapeProto[] func=9:NameAttrList[]"
    ),
    "NameAttrList": "name=1:string",
    "FunctionDefLibrary": "function=1:FunctionDef[]",
    "FunctionDef": "signature=1:OpDef node_def=3:NodeDef[] ret=4:string{} attr=5:AttrValue{} control_ret=6:string{}",
    "OpDef": "name=1:string input_arg=2:ArgDef[] output_arg=3:ArgDef[]",
    "ArgDef": "name=1:string",
}
SERVING = {
    "Int64Value": "value=1:int64",
    "Any": "type_url=1:string value=2:bytes",
    "ModelSpec": "name=1:string version=2:Int64Value signature_name=3:string version_label=4:string",
    "PredictRequest": "model_spec=1:ModelSpec inputs=2:TensorProto{} output_filter=3:string[] client_id=6:bytes",
    "PredictResponse": "outputs=1:TensorProto{} model_spec=2:ModelSpec",
    "ExampleList": "examples=1:Example[]",
    "ExampleListWithContext": "examples=1:Example[] context=2:Example",
    "Input": "example_list=1:ExampleList example_list_with_context=2:ExampleListWithContext",
    "ClassificationRequest": "model_spec=1:ModelSpec input=2:Input",
    "Class": "label=1:string score=2:float",
    "Classifications": "classes=1:Class[]",
    "ClassificationResult": "classifications=1:Classifications[]",
    "ClassificationResponse": "result=1:ClassificationResult model_spec=2:ModelSpec",
    "Regression": "value=1:float",
    "RegressionResult": "regressions=1:Regression[]",
    "RegressionResponse": "result=1:RegressionResult model_spec=2:ModelSpec",
    "GetModelMetadataRequest": "model_spec=1:ModelSpec metadata_field=2:string[]",
    "GetModelMetadataResponse": "model_spec=1:ModelSpec metadata=2:Any{}",
    "SignatureDefMap": "signature_def=1:SignatureDef{}",
    "PredictionLog": (
        "classify_log=2:RequestLog regress_log=3:RequestLog predict_log=6:RequestLog "
        "session_run_log=5:Opaque predict_streamed_log=7:Opaque"
    ),
    "RequestLog": "request=1:bytes",
    "GetModelStatusRequest": "model_spec=1:ModelSpec",
    "StatusProto": "error_message=2:string",
    "ModelVersionStatus": "version=1:int64 state=2:int32 status=3:StatusProto",
    "GetModelStatusResponse": "model_version_status=1:ModelVersionStatus[]",
}


@cache
def messages() -> Messages:
    return Messages(TENSORS | SAVED_MODEL | SERVING | EXAMPLE_MESSAGES, {"DataType": NUMBERS})
