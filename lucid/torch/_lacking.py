"""What packages mention as they load, and seldom use. Here it can be named, but not called.

Only `install` adds these. A name that packages test for, to choose between two ways, belongs here
only if the choice also depends on something that is false here, such as having CUDA.
"""

import importlib
import importlib.util
import sys
from types import ModuleType

from lucid.torch._namespaces import placeholders, submodule

__all__ = ["add_placeholders"]

_FSDP = """
    BackwardPrefetch CPUOffload FullOptimStateDictConfig FullStateDictConfig
    FullyShardedDataParallel MixedPrecision ShardedStateDictConfig ShardingStrategy StateDictType
"""
_DTENSOR = (
    "DeviceMesh DTensor Partial Placement Replicate Shard distribute_module distribute_tensor"
)
_QUANTIZATION = """
    DeQuantStub FakeQuantize MinMaxObserver QConfig QuantStub convert fuse_modules
    get_default_qconfig prepare prepare_qat quantize_dynamic
"""

_NAMES = {
    "torch": "Event PyTorchFileReader Stream SymBool SymFloat SymInt lobpcg",
    "torch._C": "Graph Node ScriptModule Value _TensorMeta",
    "torch._higher_order_ops.associative_scan": "associative_scan",
    "torch._inductor.config": "",
    "torch._ops": "OpOverload OpOverloadPacket",
    "torch._subclasses": "FakeTensor FakeTensorMode",
    "torch._subclasses.fake_tensor": "FakeTensor FakeTensorMode",
    "torch.ao.nn.quantized": "FloatFunctional",
    "torch.ao.quantization": _QUANTIZATION,
    "torch.autograd.graph": "Node",
    "torch.autograd.profiler": "EventList emit_nvtx",
    "torch.cuda": """
        current_stream default_stream device_of get_device_capability get_device_name
        get_device_properties get_rng_state mem_get_info memory_summary reset_peak_memory_stats
        set_rng_state stream _lazy_call
    """,
    "torch.cuda.comm": "broadcast broadcast_coalesced gather reduce_add scatter",
    "torch.cuda.nvtx": "range range_pop range_push",
    "torch.cuda.streams": "Event Stream",
    "torch.distributed": "Backend DeviceMesh Work get_backend get_global_rank irecv isend",
    "torch.distributed._functional_collectives": "all_gather_tensor all_reduce",
    "torch.distributed._tensor": _DTENSOR,
    "torch.distributed.algorithms._checkpoint.checkpoint_wrapper": """
        CheckpointImpl CheckpointWrapper apply_activation_checkpointing checkpoint_wrapper
    """,
    "torch.distributed.algorithms.join": "Join Joinable JoinHook",
    "torch.distributed.checkpoint": "load save",
    "torch.distributed.device_mesh": "DeviceMesh init_device_mesh",
    "torch.distributed.distributed_c10d": "ProcessGroup _get_default_group",
    "torch.distributed.fsdp": f"{_FSDP} FSDPModule MixedPrecisionPolicy fully_shard",
    "torch.distributed.fsdp.fully_sharded_data_parallel": _FSDP,
    "torch.distributed.fsdp.wrap": """
        ModuleWrapPolicy size_based_auto_wrap_policy transformer_auto_wrap_policy wrap
    """,
    "torch.distributed.optim": "ZeroRedundancyOptimizer",
    "torch.distributed.rpc": "RRef",
    "torch.distributed.tensor": _DTENSOR,
    "torch.distributed.tensor.parallel": """
        ColwiseParallel RowwiseParallel SequenceParallel parallelize_module
    """,
    "torch.distributed.tensor.placement_types": "Partial Placement Replicate Shard",
    "torch.export": "Dim ExportedProgram export load save",
    "torch.fx": "Interpreter Transformer",
    "torch.fx.graph": "Graph",
    "torch.fx.graph_module": "GraphModule",
    "torch.fx.node": "Argument Node Target map_arg",
    "torch.fx.proxy": "Proxy TraceError",
    "torch.jit": "freeze optimize_for_inference trace_module",
    "torch.multiprocessing": "spawn start_processes",
    "torch.nested": "as_nested_tensor nested_tensor to_padded_tensor",
    "torch.nn.parallel": "gather parallel_apply replicate scatter",
    "torch.nn.parallel._functions": "Broadcast Gather ReduceAddCoalesced Scatter",
    "torch.nn.parallel.scatter_gather": "gather scatter scatter_kwargs",
    "torch.nn.quantized": "FloatFunctional",
    "torch.onnx": "OperatorExportTypes TrainingMode register_custom_op_symbolic",
    "torch.onnx.operators": "shape_as_tensor",
    "torch.onnx.symbolic_helper": "",
    "torch.profiler": "ProfilerAction schedule tensorboard_trace_handler",
    "torch.quantization": _QUANTIZATION,
    "torch.quasirandom": "SobolEngine",
    "torch.sparse": "DoubleTensor HalfTensor",
    "torch.utils._python_dispatch": "TorchDispatchMode",
    "torch.utils.benchmark": "Compare Timer",
    "torch.utils.cpp_extension": "BuildExtension CUDAExtension CppExtension load load_inline",
    "torch.utils.data": "IterDataPipe MapDataPipe",
    "torch.utils.data.dataloader": "_MultiProcessingDataLoaderIter",
    "torch.utils.mobile_optimizer": "optimize_for_mobile",
    "torchvision.datasets": """
        CelebA Cityscapes CocoDetection EMNIST ImageNet KMNIST LSUN Omniglot STL10 SVHN
        VOCDetection VOCSegmentation
    """,
    "torchvision.datasets.utils": "check_integrity download_and_extract_archive download_url",
    "torchvision.models": """
        Inception3 SqueezeNet googlenet inception_v3 shufflenet_v2_x1_0 squeezenet1_0 squeezenet1_1
    """,
    "torchvision.models._utils": "IntermediateLayerGetter",
    "torchvision.models.detection": "FasterRCNN MaskRCNN fasterrcnn_resnet50_fpn",
    "torchvision.models.feature_extraction": "create_feature_extractor get_graph_node_names",
    "torchvision.models.inception": """
        BasicConv2d Inception3 InceptionA InceptionB InceptionC InceptionD InceptionE inception_v3
    """,
    "torchvision.models.mobilenetv3": "MobileNetV3 mobilenet_v3_large mobilenet_v3_small",
    "torchvision.ops": """
        DeformConv2d DropBlock2d FeaturePyramidNetwork MultiScaleRoIAlign RoIAlign RoIPool
        deform_conv2d masks_to_boxes roi_align roi_pool
    """,
    "torchvision.transforms": "AutoAugment AutoAugmentPolicy",
}


def _module(name: str) -> ModuleType:
    """The layer's module of that name, or a new empty one."""
    parent, _, own = name.rpartition(".")
    if name not in sys.modules and not (
        hasattr(_module(parent), "__path__") and importlib.util.find_spec(name)
    ):
        return submodule(parent, own)
    return importlib.import_module(name)


def add_placeholders(package: str, home: str) -> None:
    """Add those of "torch" or "torchvision" to the package `home`, where it lacks the name."""
    for path, names in _NAMES.items():
        if path.partition(".")[0] == package:
            module = _module(home + path.removeprefix(package))
            for name, placeholder in placeholders(path, names).items():
                if not hasattr(module, name):
                    setattr(module, name, placeholder)
