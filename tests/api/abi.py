"""The numbers of CUDA 13.0's binary interface on x86-64 Linux, as far as the probes use them."""

CUBLASLT_EPILOGUE_BIAS = 4
CUBLASLT_EPILOGUE_DGELU = 192
CUBLASLT_EPILOGUE_DRELU = 136
CUBLASLT_EPILOGUE_GELU = 32
CUBLASLT_EPILOGUE_GELU_AUX_BIAS = 164
CUBLASLT_EPILOGUE_RELU = 2
CUBLASLT_EPILOGUE_RELU_AUX = 130
CUBLASLT_EPILOGUE_RELU_BIAS = 6
CUBLASLT_MATMUL_DESC_AMAX_D_POINTER = 21
CUBLASLT_MATMUL_DESC_A_SCALE_POINTER = 17
CUBLASLT_MATMUL_DESC_BIAS_POINTER = 8
CUBLASLT_MATMUL_DESC_B_SCALE_POINTER = 18
CUBLASLT_MATMUL_DESC_D_SCALE_POINTER = 20
CUBLASLT_MATMUL_DESC_EPILOGUE = 7
CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD = 12
CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER = 11
CUBLASLT_MATMUL_DESC_FAST_ACCUM = 25
CUBLASLT_MATMUL_DESC_POINTER_MODE = 2
CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET = 15
CUBLASLT_MATMUL_DESC_TRANSA = 3
CUBLASLT_MATMUL_DESC_TRANSB = 4
CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1
CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES = 5
CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 5
CUBLASLT_MATRIX_LAYOUT_LD = 4
CUBLASLT_MATRIX_LAYOUT_ORDER = 1
CUBLASLT_MATRIX_LAYOUT_ROWS = 2
CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = 6
CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSA = 2
CUBLASLT_ORDER_ROW = 1
CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO = 3
CUBLASLT_POINTER_MODE_DEVICE = 1
CUBLAS_COMPUTE_16F = 64
CUBLAS_COMPUTE_32F = 68
CUBLAS_COMPUTE_32F_FAST_16F = 74
CUBLAS_COMPUTE_32F_FAST_TF32 = 77
CUBLAS_COMPUTE_32I = 72
CUBLAS_COMPUTE_64F = 70
CUBLAS_DEFAULT_MATH = 0
CUBLAS_FILL_MODE_UPPER = 1
CUBLAS_OP_N = 0
CUBLAS_OP_T = 1
CUBLAS_SIDE_LEFT = 0
CUBLAS_TF32_TENSOR_OP_MATH = 3
CUDA_ARRAY3D_CUBEMAP = 4
CUDA_ARRAY3D_LAYERED = 1
CUDA_ARRAY3D_SURFACE_LDST = 2
CUDA_ARRAY3D_TEXTURE_GATHER = 8
CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH = 1
CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD = 2
CUDA_R_16BF = 14
CUDA_R_16F = 2
CUDA_R_32F = 0
CUDA_R_32I = 10
CUDA_R_64F = 1
CUDA_R_8F_E4M3 = 28
CUDA_R_8F_E5M2 = 29
CUDA_R_8I = 3
CUDA_R_8U = 8
CU_AD_FORMAT_BC1_UNORM = 145
CU_AD_FORMAT_FLOAT = 32
CU_AD_FORMAT_HALF = 16
CU_AD_FORMAT_SIGNED_INT32 = 10
CU_AD_FORMAT_UNORM_INT8X4 = 194
CU_AD_FORMAT_UNSIGNED_INT8 = 1
CU_CTX_MAP_HOST = 8
CU_CTX_SCHED_BLOCKING_SYNC = 4
CU_CTX_SCHED_YIELD = 2
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED = 103
CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED = 99
CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY = 83
CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97
CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED = 115
CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16
CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED = 102
CU_DEV_RESOURCE_TYPE_SM = 1
CU_EVENT_DISABLE_TIMING = 2
CU_EVENT_INTERPROCESS = 4
CU_EVENT_RECORD_EXTERNAL = 1
CU_EVENT_WAIT_EXTERNAL = 1
CU_FUNC_ATTRIBUTE_BINARY_VERSION = 6
CU_FUNC_ATTRIBUTE_CACHE_MODE_CA = 7
CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES = 2
CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3
CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0
CU_FUNC_ATTRIBUTE_NUM_REGS = 4
CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT = 9
CU_FUNC_ATTRIBUTE_PTX_VERSION = 5
CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH = 11
CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1
CU_GRAPH_COND_ASSIGN_DEFAULT = 1
CU_GRAPH_COND_TYPE_IF = 0
CU_GRAPH_COND_TYPE_SWITCH = 2
CU_GRAPH_COND_TYPE_WHILE = 1
CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT = 2
CU_GRAPH_NODE_TYPE_CONDITIONAL = 13
CU_GREEN_CTX_DEFAULT_STREAM = 1
CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1
CU_JIT_ERROR_LOG_BUFFER = 5
CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6
CU_JIT_GENERATE_DEBUG_INFO = 11
CU_JIT_GENERATE_LINE_INFO = 13
CU_JIT_INFO_LOG_BUFFER = 3
CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES = 4
CU_JIT_INPUT_CUBIN = 0
CU_JIT_INPUT_PTX = 1
CU_JIT_MAX_REGISTERS = 0
CU_JIT_OPTIMIZATION_LEVEL = 7
CU_JIT_TARGET = 9
CU_JIT_TARGET_FROM_CUCONTEXT = 8
CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4
CU_LAUNCH_ATTRIBUTE_IGNORE = 0
CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN = 10
CU_LAUNCH_ATTRIBUTE_PRIORITY = 8
CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6
CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY = 3
CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT = 4
CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH = 3
CU_LIMIT_MALLOC_HEAP_SIZE = 2
CU_LIMIT_MAX_L2_FETCH_GRANULARITY = 5
CU_LIMIT_PRINTF_FIFO_SIZE = 1
CU_LIMIT_STACK_SIZE = 0
CU_MEMCPY_SRC_ACCESS_ORDER_STREAM = 1
CU_MEMHOSTREGISTER_DEVICEMAP = 2
CU_MEMORYTYPE_DEVICE = 2
CU_MEMORYTYPE_HOST = 1
CU_MEMORYTYPE_UNIFIED = 4
CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4
CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT = 5
CU_MEMPOOL_ATTR_USED_MEM_CURRENT = 7
CU_MEMPOOL_ATTR_USED_MEM_HIGH = 8
CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3
CU_MEM_ADVISE_SET_READ_MOSTLY = 1
CU_MEM_ALLOCATION_TYPE_PINNED = 1
CU_MEM_ATTACH_GLOBAL = 1
CU_MEM_ATTACH_SINGLE = 4
CU_MEM_HANDLE_TYPE_FABRIC = 8
CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR = 1
CU_MEM_LOCATION_TYPE_DEVICE = 1
CU_MEM_LOCATION_TYPE_HOST = 2
CU_MEM_LOCATION_TYPE_HOST_NUMA = 3
CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION = 4
CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION = 2
CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY = 1
CU_POINTER_ATTRIBUTE_ACCESS_FLAGS = 16
CU_POINTER_ATTRIBUTE_BUFFER_ID = 7
CU_POINTER_ATTRIBUTE_CONTEXT = 1
CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9
CU_POINTER_ATTRIBUTE_DEVICE_POINTER = 3
CU_POINTER_ATTRIBUTE_HOST_POINTER = 4
CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE = 10
CU_POINTER_ATTRIBUTE_IS_MANAGED = 8
CU_POINTER_ATTRIBUTE_MAPPED = 13
CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2
CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE = 17
CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12
CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11
CU_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6
CU_RESOURCE_TYPE_ARRAY = 0
CU_RESOURCE_TYPE_LINEAR = 2
CU_RESOURCE_TYPE_PITCH2D = 3
CU_STREAM_CAPTURE_MODE_GLOBAL = 0
CU_STREAM_CAPTURE_MODE_RELAXED = 2
CU_STREAM_NON_BLOCKING = 1
CU_TENSOR_MAP_DATA_TYPE_FLOAT16 = 6
CU_TRSF_READ_AS_INTEGER = 1
CU_TR_FILTER_MODE_LINEAR = 1

DRIVER_STATUSES = {
    1: "INVALID_VALUE",
    2: "OUT_OF_MEMORY",
    3: "NOT_INITIALIZED",
    4: "DEINITIALIZED",
    5: "PROFILER_DISABLED",
    6: "PROFILER_NOT_INITIALIZED",
    7: "PROFILER_ALREADY_STARTED",
    8: "PROFILER_ALREADY_STOPPED",
    34: "STUB_LIBRARY",
    36: "CALL_REQUIRES_NEWER_DRIVER",
    46: "DEVICE_UNAVAILABLE",
    100: "NO_DEVICE",
    101: "INVALID_DEVICE",
    102: "DEVICE_NOT_LICENSED",
    200: "INVALID_IMAGE",
    201: "INVALID_CONTEXT",
    202: "CONTEXT_ALREADY_CURRENT",
    205: "MAP_FAILED",
    206: "UNMAP_FAILED",
    207: "ARRAY_IS_MAPPED",
    208: "ALREADY_MAPPED",
    209: "NO_BINARY_FOR_GPU",
    210: "ALREADY_ACQUIRED",
    211: "NOT_MAPPED",
    212: "NOT_MAPPED_AS_ARRAY",
    213: "NOT_MAPPED_AS_POINTER",
    214: "ECC_UNCORRECTABLE",
    215: "UNSUPPORTED_LIMIT",
    216: "CONTEXT_ALREADY_IN_USE",
    217: "PEER_ACCESS_UNSUPPORTED",
    218: "INVALID_PTX",
    219: "INVALID_GRAPHICS_CONTEXT",
    220: "NVLINK_UNCORRECTABLE",
    221: "JIT_COMPILER_NOT_FOUND",
    222: "UNSUPPORTED_PTX_VERSION",
    223: "JIT_COMPILATION_DISABLED",
    224: "UNSUPPORTED_EXEC_AFFINITY",
    225: "UNSUPPORTED_DEVSIDE_SYNC",
    226: "CONTAINED",
    300: "INVALID_SOURCE",
    301: "FILE_NOT_FOUND",
    302: "SHARED_OBJECT_SYMBOL_NOT_FOUND",
    303: "SHARED_OBJECT_INIT_FAILED",
    304: "OPERATING_SYSTEM",
    400: "INVALID_HANDLE",
    401: "ILLEGAL_STATE",
    402: "LOSSY_QUERY",
    500: "NOT_FOUND",
    600: "NOT_READY",
    700: "ILLEGAL_ADDRESS",
    701: "LAUNCH_OUT_OF_RESOURCES",
    702: "LAUNCH_TIMEOUT",
    703: "LAUNCH_INCOMPATIBLE_TEXTURING",
    704: "PEER_ACCESS_ALREADY_ENABLED",
    705: "PEER_ACCESS_NOT_ENABLED",
    708: "PRIMARY_CONTEXT_ACTIVE",
    709: "CONTEXT_IS_DESTROYED",
    710: "ASSERT",
    711: "TOO_MANY_PEERS",
    712: "HOST_MEMORY_ALREADY_REGISTERED",
    713: "HOST_MEMORY_NOT_REGISTERED",
    714: "HARDWARE_STACK_ERROR",
    715: "ILLEGAL_INSTRUCTION",
    716: "MISALIGNED_ADDRESS",
    717: "INVALID_ADDRESS_SPACE",
    718: "INVALID_PC",
    719: "LAUNCH_FAILED",
    720: "COOPERATIVE_LAUNCH_TOO_LARGE",
    721: "TENSOR_MEMORY_LEAK",
    800: "NOT_PERMITTED",
    801: "NOT_SUPPORTED",
    802: "SYSTEM_NOT_READY",
    803: "SYSTEM_DRIVER_MISMATCH",
    804: "COMPAT_NOT_SUPPORTED_ON_DEVICE",
    805: "MPS_CONNECTION_FAILED",
    806: "MPS_RPC_FAILURE",
    807: "MPS_SERVER_NOT_READY",
    808: "MPS_MAX_CLIENTS_REACHED",
    809: "MPS_MAX_CONNECTIONS_REACHED",
    810: "MPS_CLIENT_TERMINATED",
    811: "CDP_NOT_SUPPORTED",
    812: "CDP_VERSION_MISMATCH",
    900: "STREAM_CAPTURE_UNSUPPORTED",
    901: "STREAM_CAPTURE_INVALIDATED",
    902: "STREAM_CAPTURE_MERGE",
    903: "STREAM_CAPTURE_UNMATCHED",
    904: "STREAM_CAPTURE_UNJOINED",
    905: "STREAM_CAPTURE_ISOLATION",
    906: "STREAM_CAPTURE_IMPLICIT",
    907: "CAPTURED_EVENT",
    908: "STREAM_CAPTURE_WRONG_THREAD",
    909: "TIMEOUT",
    910: "GRAPH_EXEC_UPDATE_FAILURE",
    911: "EXTERNAL_DEVICE",
    912: "INVALID_CLUSTER_SIZE",
    913: "FUNCTION_NOT_LOADED",
    914: "INVALID_RESOURCE_TYPE",
    915: "INVALID_RESOURCE_CONFIGURATION",
    916: "KEY_ROTATION",
    999: "UNKNOWN",
}

BLAS_STATUSES = {
    1: "NOT_INITIALIZED",
    3: "ALLOC_FAILED",
    7: "INVALID_VALUE",
    8: "ARCH_MISMATCH",
    11: "MAPPING_ERROR",
    13: "EXECUTION_FAILED",
    14: "INTERNAL_ERROR",
    15: "NOT_SUPPORTED",
    16: "LICENSE_ERROR",
}

NVML_STATUSES = {
    1: "UNINITIALIZED",
    2: "INVALID_ARGUMENT",
    3: "NOT_SUPPORTED",
    4: "NO_PERMISSION",
    5: "ALREADY_INITIALIZED",
    6: "NOT_FOUND",
    7: "INSUFFICIENT_SIZE",
    8: "INSUFFICIENT_POWER",
    9: "DRIVER_NOT_LOADED",
    10: "TIMEOUT",
    11: "IRQ_ISSUE",
    12: "LIBRARY_NOT_FOUND",
    13: "FUNCTION_NOT_FOUND",
    14: "CORRUPTED_INFOROM",
    15: "GPU_IS_LOST",
    16: "RESET_REQUIRED",
    17: "OPERATING_SYSTEM",
    18: "LIB_RM_VERSION_MISMATCH",
    19: "IN_USE",
    20: "MEMORY",
    21: "NO_DATA",
    22: "VGPU_ECC_NOT_SUPPORTED",
    23: "INSUFFICIENT_RESOURCES",
    24: "FREQ_NOT_SUPPORTED",
    25: "ARGUMENT_VERSION_MISMATCH",
    26: "DEPRECATED",
    27: "NOT_READY",
    28: "GPU_NOT_FOUND",
    29: "INVALID_STATE",
    30: "RESET_TYPE_NOT_SUPPORTED",
    999: "UNKNOWN",
}

NODE_TYPES = {
    0: "KERNEL",
    1: "MEMCPY",
    2: "MEMSET",
    3: "HOST",
    4: "GRAPH",
    5: "EMPTY",
    6: "WAIT_EVENT",
    7: "EVENT_RECORD",
    8: "EXT_SEMAS_SIGNAL",
    9: "EXT_SEMAS_WAIT",
    10: "MEM_ALLOC",
    11: "MEM_FREE",
    12: "BATCH_MEM_OP",
    13: "CONDITIONAL",
}

DEVICE_ATTRIBUTES = {
    1: "MAX_THREADS_PER_BLOCK",
    2: "MAX_BLOCK_DIM_X",
    3: "MAX_BLOCK_DIM_Y",
    4: "MAX_BLOCK_DIM_Z",
    5: "MAX_GRID_DIM_X",
    6: "MAX_GRID_DIM_Y",
    7: "MAX_GRID_DIM_Z",
    8: "MAX_SHARED_MEMORY_PER_BLOCK",
    9: "TOTAL_CONSTANT_MEMORY",
    10: "WARP_SIZE",
    11: "MAX_PITCH",
    12: "MAX_REGISTERS_PER_BLOCK",
    13: "CLOCK_RATE",
    14: "TEXTURE_ALIGNMENT",
    15: "GPU_OVERLAP",
    16: "MULTIPROCESSOR_COUNT",
    17: "KERNEL_EXEC_TIMEOUT",
    18: "INTEGRATED",
    19: "CAN_MAP_HOST_MEMORY",
    20: "COMPUTE_MODE",
    21: "MAXIMUM_TEXTURE1D_WIDTH",
    22: "MAXIMUM_TEXTURE2D_WIDTH",
    23: "MAXIMUM_TEXTURE2D_HEIGHT",
    24: "MAXIMUM_TEXTURE3D_WIDTH",
    25: "MAXIMUM_TEXTURE3D_HEIGHT",
    26: "MAXIMUM_TEXTURE3D_DEPTH",
    27: "MAXIMUM_TEXTURE2D_LAYERED_WIDTH",
    28: "MAXIMUM_TEXTURE2D_LAYERED_HEIGHT",
    29: "MAXIMUM_TEXTURE2D_LAYERED_LAYERS",
    30: "SURFACE_ALIGNMENT",
    31: "CONCURRENT_KERNELS",
    32: "ECC_ENABLED",
    33: "PCI_BUS_ID",
    34: "PCI_DEVICE_ID",
    35: "TCC_DRIVER",
    36: "MEMORY_CLOCK_RATE",
    37: "GLOBAL_MEMORY_BUS_WIDTH",
    38: "L2_CACHE_SIZE",
    39: "MAX_THREADS_PER_MULTIPROCESSOR",
    40: "ASYNC_ENGINE_COUNT",
    41: "UNIFIED_ADDRESSING",
    42: "MAXIMUM_TEXTURE1D_LAYERED_WIDTH",
    43: "MAXIMUM_TEXTURE1D_LAYERED_LAYERS",
    44: "CAN_TEX2D_GATHER",
    45: "MAXIMUM_TEXTURE2D_GATHER_WIDTH",
    46: "MAXIMUM_TEXTURE2D_GATHER_HEIGHT",
    47: "MAXIMUM_TEXTURE3D_WIDTH_ALTERNATE",
    48: "MAXIMUM_TEXTURE3D_HEIGHT_ALTERNATE",
    49: "MAXIMUM_TEXTURE3D_DEPTH_ALTERNATE",
    50: "PCI_DOMAIN_ID",
    51: "TEXTURE_PITCH_ALIGNMENT",
    52: "MAXIMUM_TEXTURECUBEMAP_WIDTH",
    53: "MAXIMUM_TEXTURECUBEMAP_LAYERED_WIDTH",
    54: "MAXIMUM_TEXTURECUBEMAP_LAYERED_LAYERS",
    55: "MAXIMUM_SURFACE1D_WIDTH",
    56: "MAXIMUM_SURFACE2D_WIDTH",
    57: "MAXIMUM_SURFACE2D_HEIGHT",
    58: "MAXIMUM_SURFACE3D_WIDTH",
    59: "MAXIMUM_SURFACE3D_HEIGHT",
    60: "MAXIMUM_SURFACE3D_DEPTH",
    61: "MAXIMUM_SURFACE1D_LAYERED_WIDTH",
    62: "MAXIMUM_SURFACE1D_LAYERED_LAYERS",
    63: "MAXIMUM_SURFACE2D_LAYERED_WIDTH",
    64: "MAXIMUM_SURFACE2D_LAYERED_HEIGHT",
    65: "MAXIMUM_SURFACE2D_LAYERED_LAYERS",
    66: "MAXIMUM_SURFACECUBEMAP_WIDTH",
    67: "MAXIMUM_SURFACECUBEMAP_LAYERED_WIDTH",
    68: "MAXIMUM_SURFACECUBEMAP_LAYERED_LAYERS",
    69: "MAXIMUM_TEXTURE1D_LINEAR_WIDTH",
    70: "MAXIMUM_TEXTURE2D_LINEAR_WIDTH",
    71: "MAXIMUM_TEXTURE2D_LINEAR_HEIGHT",
    72: "MAXIMUM_TEXTURE2D_LINEAR_PITCH",
    73: "MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH",
    74: "MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT",
    75: "COMPUTE_CAPABILITY_MAJOR",
    76: "COMPUTE_CAPABILITY_MINOR",
    77: "MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH",
    78: "STREAM_PRIORITIES_SUPPORTED",
    79: "GLOBAL_L1_CACHE_SUPPORTED",
    80: "LOCAL_L1_CACHE_SUPPORTED",
    81: "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
    82: "MAX_REGISTERS_PER_MULTIPROCESSOR",
    83: "MANAGED_MEMORY",
    84: "MULTI_GPU_BOARD",
    85: "MULTI_GPU_BOARD_GROUP_ID",
    86: "HOST_NATIVE_ATOMIC_SUPPORTED",
    87: "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO",
    88: "PAGEABLE_MEMORY_ACCESS",
    89: "CONCURRENT_MANAGED_ACCESS",
    90: "COMPUTE_PREEMPTION_SUPPORTED",
    91: "CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM",
    92: "CAN_USE_STREAM_MEM_OPS_V1",
    93: "CAN_USE_64_BIT_STREAM_MEM_OPS_V1",
    94: "CAN_USE_STREAM_WAIT_VALUE_NOR_V1",
    95: "COOPERATIVE_LAUNCH",
    96: "COOPERATIVE_MULTI_DEVICE_LAUNCH",
    97: "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    98: "CAN_FLUSH_REMOTE_WRITES",
    99: "HOST_REGISTER_SUPPORTED",
    100: "PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES",
    101: "DIRECT_MANAGED_MEM_ACCESS_FROM_HOST",
    102: "VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED",
    103: "HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED",
    104: "HANDLE_TYPE_WIN32_HANDLE_SUPPORTED",
    105: "HANDLE_TYPE_WIN32_KMT_HANDLE_SUPPORTED",
    106: "MAX_BLOCKS_PER_MULTIPROCESSOR",
    107: "GENERIC_COMPRESSION_SUPPORTED",
    108: "MAX_PERSISTING_L2_CACHE_SIZE",
    109: "MAX_ACCESS_POLICY_WINDOW_SIZE",
    110: "GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED",
    111: "RESERVED_SHARED_MEMORY_PER_BLOCK",
    112: "SPARSE_CUDA_ARRAY_SUPPORTED",
    113: "READ_ONLY_HOST_REGISTER_SUPPORTED",
    114: "TIMELINE_SEMAPHORE_INTEROP_SUPPORTED",
    115: "MEMORY_POOLS_SUPPORTED",
    116: "GPU_DIRECT_RDMA_SUPPORTED",
    117: "GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS",
    118: "GPU_DIRECT_RDMA_WRITES_ORDERING",
    119: "MEMPOOL_SUPPORTED_HANDLE_TYPES",
    120: "CLUSTER_LAUNCH",
    121: "DEFERRED_MAPPING_CUDA_ARRAY_SUPPORTED",
    122: "CAN_USE_64_BIT_STREAM_MEM_OPS",
    123: "CAN_USE_STREAM_WAIT_VALUE_NOR",
    124: "DMA_BUF_SUPPORTED",
    125: "IPC_EVENT_SUPPORTED",
    126: "MEM_SYNC_DOMAIN_COUNT",
    127: "TENSOR_MAP_ACCESS_SUPPORTED",
    128: "HANDLE_TYPE_FABRIC_SUPPORTED",
    129: "UNIFIED_FUNCTION_POINTERS",
    130: "NUMA_CONFIG",
    131: "NUMA_ID",
    132: "MULTICAST_SUPPORTED",
    133: "MPS_ENABLED",
    134: "HOST_NUMA_ID",
    135: "D3D12_CIG_SUPPORTED",
    136: "MEM_DECOMPRESS_ALGORITHM_MASK",
    137: "MEM_DECOMPRESS_MAXIMUM_LENGTH",
    138: "VULKAN_CIG_SUPPORTED",
    139: "GPU_PCI_DEVICE_ID",
    140: "GPU_PCI_SUBSYSTEM_ID",
    141: "HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED",
    142: "HOST_NUMA_MEMORY_POOLS_SUPPORTED",
    143: "HOST_NUMA_MULTINODE_IPC_SUPPORTED",
    144: "HOST_MEMORY_POOLS_SUPPORTED",
    145: "HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED",
    146: "HOST_ALLOC_DMA_BUF_SUPPORTED",
    147: "ONLY_PARTIAL_HOST_NATIVE_ATOMIC_SUPPORTED",
}

LT_DESCRIPTION_ATTRIBUTES = {
    0: "COMPUTE_TYPE",
    1: "SCALE_TYPE",
    2: "POINTER_MODE",
    3: "TRANSA",
    4: "TRANSB",
    5: "TRANSC",
    6: "FILL_MODE",
    7: "EPILOGUE",
    8: "BIAS_POINTER",
    10: "BIAS_BATCH_STRIDE",
    11: "EPILOGUE_AUX_POINTER",
    12: "EPILOGUE_AUX_LD",
    13: "EPILOGUE_AUX_BATCH_STRIDE",
    14: "ALPHA_VECTOR_BATCH_STRIDE",
    15: "SM_COUNT_TARGET",
    17: "A_SCALE_POINTER",
    18: "B_SCALE_POINTER",
    19: "C_SCALE_POINTER",
    20: "D_SCALE_POINTER",
    21: "AMAX_D_POINTER",
    22: "EPILOGUE_AUX_DATA_TYPE",
    23: "EPILOGUE_AUX_SCALE_POINTER",
    24: "EPILOGUE_AUX_AMAX_POINTER",
    25: "FAST_ACCUM",
    26: "BIAS_DATA_TYPE",
    31: "A_SCALE_MODE",
    32: "B_SCALE_MODE",
    33: "C_SCALE_MODE",
    34: "D_SCALE_MODE",
    35: "EPILOGUE_AUX_SCALE_MODE",
    36: "D_OUT_SCALE_POINTER",
    37: "D_OUT_SCALE_MODE",
    38: "EMULATION_DESCRIPTOR",
}

# Functions whose current symbol has a suffix.
SYMBOLS = {
    "cuArray3DCreate": "cuArray3DCreate_v2",
    "cuArray3DGetDescriptor": "cuArray3DGetDescriptor_v2",
    "cuCtxCreate": "cuCtxCreate_v4",
    "cuCtxDestroy": "cuCtxDestroy_v2",
    "cuCtxPopCurrent": "cuCtxPopCurrent_v2",
    "cuCtxPushCurrent": "cuCtxPushCurrent_v2",
    "cuDeviceGetUuid": "cuDeviceGetUuid_v2",
    "cuDevicePrimaryCtxRelease": "cuDevicePrimaryCtxRelease_v2",
    "cuDevicePrimaryCtxReset": "cuDevicePrimaryCtxReset_v2",
    "cuDevicePrimaryCtxSetFlags": "cuDevicePrimaryCtxSetFlags_v2",
    "cuDeviceTotalMem": "cuDeviceTotalMem_v2",
    "cuEventDestroy": "cuEventDestroy_v2",
    "cuEventElapsedTime": "cuEventElapsedTime_v2",
    "cuGetProcAddress": "cuGetProcAddress_v2",
    "cuGraphAddDependencies": "cuGraphAddDependencies_v2",
    "cuGraphAddKernelNode": "cuGraphAddKernelNode_v2",
    "cuGraphAddNode": "cuGraphAddNode_v2",
    "cuGraphExecKernelNodeSetParams": "cuGraphExecKernelNodeSetParams_v2",
    "cuGraphExecUpdate": "cuGraphExecUpdate_v2",
    "cuGraphGetEdges": "cuGraphGetEdges_v2",
    "cuGraphKernelNodeGetParams": "cuGraphKernelNodeGetParams_v2",
    "cuGraphKernelNodeSetParams": "cuGraphKernelNodeSetParams_v2",
    "cuGraphNodeGetDependencies": "cuGraphNodeGetDependencies_v2",
    "cuIpcOpenMemHandle": "cuIpcOpenMemHandle_v2",
    "cuLinkAddData": "cuLinkAddData_v2",
    "cuLinkCreate": "cuLinkCreate_v2",
    "cuMemAdvise": "cuMemAdvise_v2",
    "cuMemAlloc": "cuMemAlloc_v2",
    "cuMemAllocHost": "cuMemAllocHost_v2",
    "cuMemAllocPitch": "cuMemAllocPitch_v2",
    "cuMemFree": "cuMemFree_v2",
    "cuMemGetAddressRange": "cuMemGetAddressRange_v2",
    "cuMemGetInfo": "cuMemGetInfo_v2",
    "cuMemHostGetDevicePointer": "cuMemHostGetDevicePointer_v2",
    "cuMemHostRegister": "cuMemHostRegister_v2",
    "cuMemPrefetchAsync": "cuMemPrefetchAsync_v2",
    "cuMemcpy2D": "cuMemcpy2D_v2",
    "cuMemcpy2DAsync": "cuMemcpy2DAsync_v2",
    "cuMemcpy2DUnaligned": "cuMemcpy2DUnaligned_v2",
    "cuMemcpy3D": "cuMemcpy3D_v2",
    "cuMemcpyBatchAsync": "cuMemcpyBatchAsync_v2",
    "cuMemcpyDtoD": "cuMemcpyDtoD_v2",
    "cuMemcpyDtoDAsync": "cuMemcpyDtoDAsync_v2",
    "cuMemcpyDtoH": "cuMemcpyDtoH_v2",
    "cuMemcpyDtoHAsync": "cuMemcpyDtoHAsync_v2",
    "cuMemcpyHtoA": "cuMemcpyHtoA_v2",
    "cuMemcpyHtoD": "cuMemcpyHtoD_v2",
    "cuMemcpyHtoDAsync": "cuMemcpyHtoDAsync_v2",
    "cuMemsetD16": "cuMemsetD16_v2",
    "cuMemsetD2D32": "cuMemsetD2D32_v2",
    "cuMemsetD2D8": "cuMemsetD2D8_v2",
    "cuMemsetD32": "cuMemsetD32_v2",
    "cuMemsetD8": "cuMemsetD8_v2",
    "cuModuleGetGlobal": "cuModuleGetGlobal_v2",
    "cuStreamBatchMemOp": "cuStreamBatchMemOp_v2",
    "cuStreamBeginCapture": "cuStreamBeginCapture_v2",
    "cuStreamDestroy": "cuStreamDestroy_v2",
    "cuStreamGetCaptureInfo": "cuStreamGetCaptureInfo_v3",
    "cuStreamWriteValue32": "cuStreamWriteValue32_v2",
    "cublasCherk": "cublasCherk_v2",
    "cublasCreate": "cublasCreate_v2",
    "cublasDestroy": "cublasDestroy_v2",
    "cublasGetPointerMode": "cublasGetPointerMode_v2",
    "cublasGetStream": "cublasGetStream_v2",
    "cublasGetVersion": "cublasGetVersion_v2",
    "cublasIcamax": "cublasIcamax_v2",
    "cublasIsamax": "cublasIsamax_v2",
    "cublasIsamin": "cublasIsamin_v2",
    "cublasSasum": "cublasSasum_v2",
    "cublasSaxpy": "cublasSaxpy_v2",
    "cublasScopy": "cublasScopy_v2",
    "cublasSdot": "cublasSdot_v2",
    "cublasSetPointerMode": "cublasSetPointerMode_v2",
    "cublasSetStream": "cublasSetStream_v2",
    "cublasSetWorkspace": "cublasSetWorkspace_v2",
    "cublasSgbmv": "cublasSgbmv_v2",
    "cublasSgemm": "cublasSgemm_v2",
    "cublasSgemv": "cublasSgemv_v2",
    "cublasSger": "cublasSger_v2",
    "cublasSnrm2": "cublasSnrm2_v2",
    "cublasSrotg": "cublasSrotg_v2",
    "cublasSscal": "cublasSscal_v2",
    "cublasSspmv": "cublasSspmv_v2",
    "cublasSswap": "cublasSswap_v2",
    "cublasSsyrk": "cublasSsyrk_v2",
    "cublasStbsv": "cublasStbsv_v2",
    "cublasStrmm": "cublasStrmm_v2",
    "cublasStrsm": "cublasStrsm_v2",
    "nvmlDeviceGetCount": "nvmlDeviceGetCount_v2",
    "nvmlDeviceGetHandleByIndex": "nvmlDeviceGetHandleByIndex_v2",
    "nvmlInit": "nvmlInit_v2",
}

# A structure's size, and the offset and size of each field.
LAYOUTS = {
    "CUDA_ARRAY3D_DESCRIPTOR": (
        40,
        {
            "Depth": (16, 8),
            "Flags": (32, 4),
            "Format": (24, 4),
            "Height": (8, 8),
            "NumChannels": (28, 4),
            "Width": (0, 8),
        },
    ),
    "CUDA_KERNEL_NODE_PARAMS": (
        72,
        {
            "blockDimX": (20, 4),
            "blockDimY": (24, 4),
            "blockDimZ": (28, 4),
            "ctx": (64, 8),
            "extra": (48, 8),
            "func": (0, 8),
            "gridDimX": (8, 4),
            "gridDimY": (12, 4),
            "gridDimZ": (16, 4),
            "kern": (56, 8),
            "kernelParams": (40, 8),
            "sharedMemBytes": (32, 4),
        },
    ),
    "CUDA_MEMCPY2D": (
        128,
        {
            "Height": (120, 8),
            "WidthInBytes": (112, 8),
            "dstDevice": (88, 8),
            "dstMemoryType": (72, 4),
            "dstPitch": (104, 8),
            "srcDevice": (32, 8),
            "srcHost": (24, 8),
            "srcMemoryType": (16, 4),
            "srcPitch": (48, 8),
            "srcXInBytes": (0, 8),
            "srcY": (8, 8),
        },
    ),
    "CUDA_MEMCPY3D": (
        200,
        {
            "Depth": (192, 8),
            "Height": (184, 8),
            "WidthInBytes": (176, 8),
            "dstDevice": (136, 8),
            "dstHeight": (168, 8),
            "dstMemoryType": (120, 4),
            "dstPitch": (160, 8),
            "srcDevice": (48, 8),
            "srcHeight": (80, 8),
            "srcHost": (40, 8),
            "srcLOD": (24, 8),
            "srcMemoryType": (32, 4),
            "srcPitch": (72, 8),
            "srcXInBytes": (0, 8),
            "srcY": (8, 8),
            "srcZ": (16, 8),
        },
    ),
    "CUDA_MEMSET_NODE_PARAMS": (
        40,
        {
            "dst": (0, 8),
            "elementSize": (20, 4),
            "height": (32, 8),
            "pitch": (8, 8),
            "value": (16, 4),
            "width": (24, 8),
        },
    ),
    "CUDA_RESOURCE_DESC": (
        144,
        {
            "flags": (136, 4),
            "resType": (0, 4),
            "res__array__hArray": (8, 8),
            "res__linear__devPtr": (8, 8),
            "res__linear__format": (16, 4),
            "res__linear__numChannels": (20, 4),
            "res__linear__sizeInBytes": (24, 8),
            "res__pitch2D__devPtr": (8, 8),
            "res__pitch2D__format": (16, 4),
            "res__pitch2D__height": (32, 8),
            "res__pitch2D__numChannels": (20, 4),
            "res__pitch2D__pitchInBytes": (40, 8),
            "res__pitch2D__width": (24, 8),
        },
    ),
    "CUDA_TEXTURE_DESC": (
        104,
        {
            "addressMode": (0, 12),
            "filterMode": (12, 4),
            "flags": (16, 4),
        },
    ),
    "CUdevResource": (
        144,
        {
            "sm__smCount": (96, 4),
            "type": (0, 4),
        },
    ),
    "CUgraphExecUpdateResultInfo": (
        24,
        {
            "errorNode": (8, 8),
            "result": (0, 4),
        },
    ),
    "CUgraphNodeParams": (
        256,
        {
            "conditional__ctx": (40, 8),
            "conditional__handle": (16, 8),
            "conditional__phGraph_out": (32, 8),
            "conditional__size": (28, 4),
            "conditional__type": (24, 4),
            "type": (0, 4),
        },
    ),
    "CUlaunchAttribute": (
        72,
        {
            "id": (0, 4),
            "value": (8, 64),
            "value__clusterDim__x": (8, 4),
            "value__clusterDim__y": (12, 4),
            "value__clusterDim__z": (16, 4),
            "value__cooperative": (8, 4),
        },
    ),
    "CUlaunchConfig": (
        56,
        {
            "attrs": (40, 8),
            "blockDimX": (12, 4),
            "blockDimY": (16, 4),
            "blockDimZ": (20, 4),
            "gridDimX": (0, 4),
            "gridDimY": (4, 4),
            "gridDimZ": (8, 4),
            "hStream": (32, 8),
            "numAttrs": (48, 4),
            "sharedMemBytes": (24, 4),
        },
    ),
    "CUmemAccessDesc": (
        12,
        {
            "flags": (8, 4),
            "location__id": (4, 4),
            "location__type": (0, 4),
        },
    ),
    "CUmemAllocationProp": (
        32,
        {
            "allocFlags__gpuDirectRDMACapable": (25, 1),
            "location__id": (12, 4),
            "location__type": (8, 4),
            "requestedHandleTypes": (4, 4),
            "type": (0, 4),
        },
    ),
    "CUmemLocation": (
        8,
        {
            "id": (4, 4),
            "type": (0, 4),
        },
    ),
    "CUmemPoolProps": (
        88,
        {
            "allocType": (0, 4),
            "handleTypes": (4, 4),
            "location__id": (12, 4),
            "location__type": (8, 4),
            "maxSize": (24, 8),
        },
    ),
    "CUmemcpyAttributes": (
        24,
        {
            "flags": (20, 4),
            "srcAccessOrder": (0, 4),
        },
    ),
    "cublasLtMatmulHeuristicResult_t": (96, {}),
}
