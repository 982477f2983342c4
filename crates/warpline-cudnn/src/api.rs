//! The declarations of cuDNN.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

use warpline_cuda::foreign::types::*;

warpline_cuda::library! {
    Cudnn in ["cudnn.h"] returns cudnnStatus_t;
    statuses {
        CUDNN_STATUS_NOT_INITIALIZED = 1001 => NotStarted;
        CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH = 1002 => PartMissing;
        CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED = 1008 => PartMissing;
        CUDNN_STATUS_BAD_PARAM = 2000 => BadValue;
        CUDNN_STATUS_BAD_PARAM_NULL_POINTER = 2002 => BadValue;
        CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER = 2003 => BadValue;
        CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED = 2004 => BadValue;
        CUDNN_STATUS_BAD_PARAM_OUT_OF_BOUND = 2005 => BadValue;
        CUDNN_STATUS_BAD_PARAM_SIZE_INSUFFICIENT = 2006 => BadValue;
        CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH = 2007 => BadValue;
        CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH = 2008 => BadValue;
        CUDNN_STATUS_BAD_PARAM_DUPLICATED_ENTRIES = 2009 => BadValue;
        CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE = 2010 => BadValue;
        CUDNN_STATUS_BAD_PARAM_CUDA_GRAPH_MISMATCH = 2011 => BadValue;
        CUDNN_STATUS_NOT_SUPPORTED = 3000 => Unsupported;
        CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN = 3001 => Unsupported;
        CUDNN_STATUS_NOT_SUPPORTED_SHAPE = 3002 => Unsupported;
        CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE = 3003 => Unsupported;
        CUDNN_STATUS_NOT_SUPPORTED_LAYOUT = 3004 => Unsupported;
        CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER = 3005 => NotStarted;
        CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART = 3006 => NotStarted;
        CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH = 3007 => WrongGpu;
        CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING = 3008 => PartMissing;
        CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE = 3009 => PartMissing;
        CUDNN_STATUS_NOT_SUPPORTED_SHARED_MEMORY_INSUFFICIENT = 3010 => Unsupported;
        CUDNN_STATUS_NOT_SUPPORTED_PADDING = 3011 => Unsupported;
        CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM = 3012 => Unsupported;
        CUDNN_STATUS_NOT_SUPPORTED_CUDA_GRAPH_NATIVE_API = 3013 => Unsupported;
        CUDNN_STATUS_INTERNAL_ERROR = 4000 => Internal;
        CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED = 4001 => Internal;
        CUDNN_STATUS_INTERNAL_ERROR_UNEXPECTED_VALUE = 4002 => Internal;
        CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED = 4003 => NoMemory;
        CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED = 4004 => NoMemory;
        CUDNN_STATUS_INTERNAL_ERROR_BAD_LAUNCH_PARAM = 4005 => Internal;
        CUDNN_STATUS_INTERNAL_ERROR_TEXTURE_CREATION_FAILED = 4006 => Internal;
        CUDNN_STATUS_EXECUTION_FAILED = 5000 => Execution;
        CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER = 5001 => Execution;
        CUDNN_STATUS_EXECUTION_FAILED_CUBLAS = 5002 => Execution;
        CUDNN_STATUS_EXECUTION_FAILED_CUDART = 5003 => Execution;
        CUDNN_STATUS_EXECUTION_FAILED_CURAND = 5004 => Execution;
    }
    types {
        cudnnHandle_t = *mut c_void;
        cudnnTensorDescriptor_t = *mut c_void;
        cudnnBackendDescriptor_t = *mut c_void;
        cudnnRNNDescriptor_t = *mut c_void;
        cudnnRNNDataDescriptor_t = *mut c_void;
        cudnnDropoutDescriptor_t = *mut c_void;
        cudnnMathType_t = c_uint;
        cudnnRNNAlgo_t = c_uint;
        cudnnRNNMode_t = c_uint;
        cudnnRNNBiasMode_t = c_uint;
        cudnnRNNInputMode_t = c_uint;
        cudnnRNNDataLayout_t = c_uint;
        cudnnDirectionMode_t = c_uint;
        cudnnForwardMode_t = c_uint;
        cudnnWgradMode_t = c_uint;
        cudnnDataType_t = c_uint;
        cudnnConvolutionMode_t = c_uint;
        cudnnReduceTensorOp_t = c_uint;
        cudnnPointwiseMode_t = c_uint;
        cudnnBackendHeurMode_t = c_uint;
        cudnnBackendNumericalNote_t = c_uint;
        cudnnBackendBehaviorNote_t = c_uint;
        cudnnBackendAttributeType_t = c_uint;
        cudnnBackendDescriptorType_t = c_uint;
        cudnnBackendAttributeName_t = c_uint;
    }
    structs {}
    constants {
        CUDNN_DATA_FLOAT: cudnnDataType_t = 0;
        CUDNN_DATA_DOUBLE: cudnnDataType_t = 1;
        CUDNN_DATA_HALF: cudnnDataType_t = 2;
        CUDNN_DATA_INT32: cudnnDataType_t = 4;
        CUDNN_DATA_BFLOAT16: cudnnDataType_t = 9;
        CUDNN_DATA_BOOLEAN: cudnnDataType_t = 11;
        CUDNN_TENSOR_OP_MATH: cudnnMathType_t = 1;
        CUDNN_DEFAULT_MATH: cudnnMathType_t = 0;
        CUDNN_FMA_MATH: cudnnMathType_t = 3;
        CUDNN_RNN_ALGO_STANDARD: cudnnRNNAlgo_t = 0;
        CUDNN_RNN_RELU: cudnnRNNMode_t = 0;
        CUDNN_RNN_TANH: cudnnRNNMode_t = 1;
        CUDNN_LSTM: cudnnRNNMode_t = 2;
        CUDNN_GRU: cudnnRNNMode_t = 3;
        CUDNN_RNN_DOUBLE_BIAS: cudnnRNNBiasMode_t = 2;
        CUDNN_LINEAR_INPUT: cudnnRNNInputMode_t = 0;
        CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED: cudnnRNNDataLayout_t = 1;
        CUDNN_UNIDIRECTIONAL: cudnnDirectionMode_t = 0;
        CUDNN_FWD_MODE_INFERENCE: cudnnForwardMode_t = 0;
        CUDNN_FWD_MODE_TRAINING: cudnnForwardMode_t = 1;
        CUDNN_WGRAD_MODE_ADD: cudnnWgradMode_t = 0;
        CUDNN_CROSS_CORRELATION: cudnnConvolutionMode_t = 1;
        CUDNN_REDUCE_TENSOR_ADD: cudnnReduceTensorOp_t = 0;
        CUDNN_REDUCE_TENSOR_MAX: cudnnReduceTensorOp_t = 3;
        CUDNN_POINTWISE_ADD: cudnnPointwiseMode_t = 0;
        CUDNN_POINTWISE_MUL: cudnnPointwiseMode_t = 1;
        CUDNN_POINTWISE_DIV: cudnnPointwiseMode_t = 6;
        CUDNN_POINTWISE_SUB: cudnnPointwiseMode_t = 9;
        CUDNN_POINTWISE_EXP: cudnnPointwiseMode_t = 13;
        CUDNN_POINTWISE_LOG: cudnnPointwiseMode_t = 15;
        CUDNN_POINTWISE_IDENTITY: cudnnPointwiseMode_t = 21;
        CUDNN_POINTWISE_CMP_GE: cudnnPointwiseMode_t = 303;
        CUDNN_POINTWISE_GEN_INDEX: cudnnPointwiseMode_t = 501;
        CUDNN_POINTWISE_BINARY_SELECT: cudnnPointwiseMode_t = 601;
        CUDNN_HEUR_MODE_A: cudnnBackendHeurMode_t = 3;
        CUDNN_HEUR_MODE_B: cudnnBackendHeurMode_t = 1;
        CUDNN_HEUR_MODE_FALLBACK: cudnnBackendHeurMode_t = 2;
        CUDNN_NUMERICAL_NOTE_TENSOR_CORE: cudnnBackendNumericalNote_t = 0;
        CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS: cudnnBackendNumericalNote_t = 1;
        CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION: cudnnBackendNumericalNote_t = 2;
        CUDNN_NUMERICAL_NOTE_FFT: cudnnBackendNumericalNote_t = 3;
        CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: cudnnBackendNumericalNote_t = 4;
        CUDNN_NUMERICAL_NOTE_WINOGRAD: cudnnBackendNumericalNote_t = 5;
        CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4: cudnnBackendNumericalNote_t = 6;
        CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6: cudnnBackendNumericalNote_t = 7;
        CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13: cudnnBackendNumericalNote_t = 8;
        CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION: cudnnBackendBehaviorNote_t = 0;
        CUDNN_TYPE_HANDLE: cudnnBackendAttributeType_t = 0;
        CUDNN_TYPE_DATA_TYPE: cudnnBackendAttributeType_t = 1;
        CUDNN_TYPE_BOOLEAN: cudnnBackendAttributeType_t = 2;
        CUDNN_TYPE_INT64: cudnnBackendAttributeType_t = 3;
        CUDNN_TYPE_FLOAT: cudnnBackendAttributeType_t = 4;
        CUDNN_TYPE_DOUBLE: cudnnBackendAttributeType_t = 5;
        CUDNN_TYPE_VOID_PTR: cudnnBackendAttributeType_t = 6;
        CUDNN_TYPE_CONVOLUTION_MODE: cudnnBackendAttributeType_t = 7;
        CUDNN_TYPE_HEUR_MODE: cudnnBackendAttributeType_t = 8;
        CUDNN_TYPE_NUMERICAL_NOTE: cudnnBackendAttributeType_t = 11;
        CUDNN_TYPE_POINTWISE_MODE: cudnnBackendAttributeType_t = 14;
        CUDNN_TYPE_BACKEND_DESCRIPTOR: cudnnBackendAttributeType_t = 15;
        CUDNN_TYPE_REDUCTION_OPERATOR_TYPE: cudnnBackendAttributeType_t = 18;
        CUDNN_TYPE_BEHAVIOR_NOTE: cudnnBackendAttributeType_t = 19;
        CUDNN_BACKEND_POINTWISE_DESCRIPTOR: cudnnBackendDescriptorType_t = 0;
        CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR: cudnnBackendDescriptorType_t = 1;
        CUDNN_BACKEND_ENGINE_DESCRIPTOR: cudnnBackendDescriptorType_t = 2;
        CUDNN_BACKEND_ENGINECFG_DESCRIPTOR: cudnnBackendDescriptorType_t = 3;
        CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR: cudnnBackendDescriptorType_t = 4;
        CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR: cudnnBackendDescriptorType_t = 5;
        CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR: cudnnBackendDescriptorType_t = 10;
        CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR: cudnnBackendDescriptorType_t = 11;
        CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR: cudnnBackendDescriptorType_t = 12;
        CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: cudnnBackendDescriptorType_t = 13;
        CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR: cudnnBackendDescriptorType_t = 15;
        CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR: cudnnBackendDescriptorType_t = 16;
        CUDNN_BACKEND_TENSOR_DESCRIPTOR: cudnnBackendDescriptorType_t = 17;
        CUDNN_BACKEND_MATMUL_DESCRIPTOR: cudnnBackendDescriptorType_t = 18;
        CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: cudnnBackendDescriptorType_t = 19;
        CUDNN_BACKEND_REDUCTION_DESCRIPTOR: cudnnBackendDescriptorType_t = 21;
        CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: cudnnBackendDescriptorType_t = 22;
        CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: cudnnBackendDescriptorType_t = 31;
        CUDNN_ATTR_POINTWISE_MODE: cudnnBackendAttributeName_t = 0;
        CUDNN_ATTR_POINTWISE_MATH_PREC: cudnnBackendAttributeName_t = 1;
        CUDNN_ATTR_POINTWISE_AXIS: cudnnBackendAttributeName_t = 9;
        CUDNN_ATTR_CONVOLUTION_COMP_TYPE: cudnnBackendAttributeName_t = 100;
        CUDNN_ATTR_CONVOLUTION_CONV_MODE: cudnnBackendAttributeName_t = 101;
        CUDNN_ATTR_CONVOLUTION_DILATIONS: cudnnBackendAttributeName_t = 102;
        CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES: cudnnBackendAttributeName_t = 103;
        CUDNN_ATTR_CONVOLUTION_POST_PADDINGS: cudnnBackendAttributeName_t = 104;
        CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS: cudnnBackendAttributeName_t = 105;
        CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS: cudnnBackendAttributeName_t = 106;
        CUDNN_ATTR_ENGINEHEUR_MODE: cudnnBackendAttributeName_t = 200;
        CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH: cudnnBackendAttributeName_t = 201;
        CUDNN_ATTR_ENGINEHEUR_RESULTS: cudnnBackendAttributeName_t = 202;
        CUDNN_ATTR_ENGINECFG_ENGINE: cudnnBackendAttributeName_t = 300;
        CUDNN_ATTR_EXECUTION_PLAN_HANDLE: cudnnBackendAttributeName_t = 400;
        CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG: cudnnBackendAttributeName_t = 401;
        CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE: cudnnBackendAttributeName_t = 402;
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA: cudnnBackendAttributeName_t = 700;
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA: cudnnBackendAttributeName_t = 701;
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC: cudnnBackendAttributeName_t = 702;
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W: cudnnBackendAttributeName_t = 703;
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X: cudnnBackendAttributeName_t = 704;
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y: cudnnBackendAttributeName_t = 705;
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA: cudnnBackendAttributeName_t = 706;
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA: cudnnBackendAttributeName_t = 707;
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC: cudnnBackendAttributeName_t = 708;
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W: cudnnBackendAttributeName_t = 709;
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX: cudnnBackendAttributeName_t = 710;
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY: cudnnBackendAttributeName_t = 711;
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA: cudnnBackendAttributeName_t = 712;
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA: cudnnBackendAttributeName_t = 713;
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC: cudnnBackendAttributeName_t = 714;
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW: cudnnBackendAttributeName_t = 715;
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X: cudnnBackendAttributeName_t = 716;
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY: cudnnBackendAttributeName_t = 717;
        CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR: cudnnBackendAttributeName_t = 750;
        CUDNN_ATTR_OPERATION_POINTWISE_XDESC: cudnnBackendAttributeName_t = 751;
        CUDNN_ATTR_OPERATION_POINTWISE_BDESC: cudnnBackendAttributeName_t = 752;
        CUDNN_ATTR_OPERATION_POINTWISE_YDESC: cudnnBackendAttributeName_t = 753;
        CUDNN_ATTR_OPERATION_POINTWISE_TDESC: cudnnBackendAttributeName_t = 758;
        CUDNN_ATTR_OPERATIONGRAPH_HANDLE: cudnnBackendAttributeName_t = 800;
        CUDNN_ATTR_OPERATIONGRAPH_OPS: cudnnBackendAttributeName_t = 801;
        CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT: cudnnBackendAttributeName_t = 900;
        CUDNN_ATTR_TENSOR_DATA_TYPE: cudnnBackendAttributeName_t = 901;
        CUDNN_ATTR_TENSOR_DIMENSIONS: cudnnBackendAttributeName_t = 902;
        CUDNN_ATTR_TENSOR_STRIDES: cudnnBackendAttributeName_t = 903;
        CUDNN_ATTR_TENSOR_UNIQUE_ID: cudnnBackendAttributeName_t = 906;
        CUDNN_ATTR_TENSOR_IS_VIRTUAL: cudnnBackendAttributeName_t = 907;
        CUDNN_ATTR_TENSOR_IS_BY_VALUE: cudnnBackendAttributeName_t = 908;
        CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS: cudnnBackendAttributeName_t = 1000;
        CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS: cudnnBackendAttributeName_t = 1001;
        CUDNN_ATTR_VARIANT_PACK_WORKSPACE: cudnnBackendAttributeName_t = 1003;
        CUDNN_ATTR_ENGINE_NUMERICAL_NOTE: cudnnBackendAttributeName_t = 1303;
        CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE: cudnnBackendAttributeName_t = 1305;
        CUDNN_ATTR_MATMUL_COMP_TYPE: cudnnBackendAttributeName_t = 1500;
        CUDNN_ATTR_OPERATION_MATMUL_ADESC: cudnnBackendAttributeName_t = 1520;
        CUDNN_ATTR_OPERATION_MATMUL_BDESC: cudnnBackendAttributeName_t = 1521;
        CUDNN_ATTR_OPERATION_MATMUL_CDESC: cudnnBackendAttributeName_t = 1522;
        CUDNN_ATTR_OPERATION_MATMUL_DESC: cudnnBackendAttributeName_t = 1523;
        CUDNN_ATTR_REDUCTION_OPERATOR: cudnnBackendAttributeName_t = 1600;
        CUDNN_ATTR_REDUCTION_COMP_TYPE: cudnnBackendAttributeName_t = 1601;
        CUDNN_ATTR_OPERATION_REDUCTION_XDESC: cudnnBackendAttributeName_t = 1610;
        CUDNN_ATTR_OPERATION_REDUCTION_YDESC: cudnnBackendAttributeName_t = 1611;
        CUDNN_ATTR_OPERATION_REDUCTION_DESC: cudnnBackendAttributeName_t = 1612;
        CUDNN_ATTR_OPERATION_RESHAPE_XDESC: cudnnBackendAttributeName_t = 2200;
        CUDNN_ATTR_OPERATION_RESHAPE_YDESC: cudnnBackendAttributeName_t = 2201;
    }
    functions {
        cudnnCreate(handle: *mut cudnnHandle_t);
        cudnnSetStream(handle: cudnnHandle_t, stream: cudaStream_t);
        cudnnCreateTensorDescriptor(descriptor: *mut cudnnTensorDescriptor_t);
        cudnnDestroyTensorDescriptor(descriptor: cudnnTensorDescriptor_t);
        cudnnSetTensorNdDescriptor(
            descriptor: cudnnTensorDescriptor_t, data_type: cudnnDataType_t, rank: c_int,
            lengths: *const c_int, strides: *const c_int
        );
        cudnnCreateRNNDescriptor(descriptor: *mut cudnnRNNDescriptor_t);
        cudnnDestroyRNNDescriptor(descriptor: cudnnRNNDescriptor_t);
        cudnnSetRNNDescriptor_v8(
            descriptor: cudnnRNNDescriptor_t, algorithm: cudnnRNNAlgo_t, cell: cudnnRNNMode_t, biases: cudnnRNNBiasMode_t,
            directions: cudnnDirectionMode_t, input: cudnnRNNInputMode_t, data_type: cudnnDataType_t,
            sum_type: cudnnDataType_t, math: cudnnMathType_t, inputs: i32, hidden: i32, outputs: i32, layers: i32,
            dropout: cudnnDropoutDescriptor_t, flags: u32
        );
        cudnnCreateRNNDataDescriptor(descriptor: *mut cudnnRNNDataDescriptor_t);
        cudnnDestroyRNNDataDescriptor(descriptor: cudnnRNNDataDescriptor_t);
        cudnnSetRNNDataDescriptor(
            descriptor: cudnnRNNDataDescriptor_t, data_type: cudnnDataType_t, layout: cudnnRNNDataLayout_t, steps: c_int,
            batch: c_int, width: c_int, lengths: *const c_int, padding: *mut c_void
        );
        cudnnGetRNNWeightSpaceSize(handle: cudnnHandle_t, rnn: cudnnRNNDescriptor_t, bytes: *mut usize);
        cudnnGetRNNWeightParams(
            handle: cudnnHandle_t, rnn: cudnnRNNDescriptor_t, layer: i32, bytes: usize, weights: *const c_void, part: i32,
            of_matrix: cudnnTensorDescriptor_t, matrix: *mut *mut c_void, of_bias: cudnnTensorDescriptor_t,
            bias: *mut *mut c_void
        );
        cudnnGetRNNTempSpaceSizes(
            handle: cudnnHandle_t, rnn: cudnnRNNDescriptor_t, mode: cudnnForwardMode_t, of_x: cudnnRNNDataDescriptor_t,
            workspace_bytes: *mut usize, reserve_bytes: *mut usize
        );
        cudnnRNNForward(
            handle: cudnnHandle_t, rnn: cudnnRNNDescriptor_t, mode: cudnnForwardMode_t, lengths: *const i32,
            of_x: cudnnRNNDataDescriptor_t, x: *const c_void, of_y: cudnnRNNDataDescriptor_t, y: *mut c_void,
            of_h: cudnnTensorDescriptor_t, hx: *const c_void, hy: *mut c_void,
            of_c: cudnnTensorDescriptor_t, cx: *const c_void, cy: *mut c_void, weight_bytes: usize, weights: *const c_void,
            workspace_bytes: usize, workspace: *mut c_void, reserve_bytes: usize, reserve: *mut c_void
        );
        cudnnRNNBackwardData_v8(
            handle: cudnnHandle_t, rnn: cudnnRNNDescriptor_t, lengths: *const i32,
            of_y: cudnnRNNDataDescriptor_t, y: *const c_void, dy: *const c_void, of_x: cudnnRNNDataDescriptor_t, dx: *mut c_void,
            of_h: cudnnTensorDescriptor_t, hx: *const c_void, dhy: *const c_void, dhx: *mut c_void,
            of_c: cudnnTensorDescriptor_t, cx: *const c_void, dcy: *const c_void, dcx: *mut c_void,
            weight_bytes: usize, weights: *const c_void,
            workspace_bytes: usize, workspace: *mut c_void, reserve_bytes: usize, reserve: *mut c_void
        );
        cudnnRNNBackwardWeights_v8(
            handle: cudnnHandle_t, rnn: cudnnRNNDescriptor_t, mode: cudnnWgradMode_t, lengths: *const i32,
            of_x: cudnnRNNDataDescriptor_t, x: *const c_void, of_h: cudnnTensorDescriptor_t, hx: *const c_void,
            of_y: cudnnRNNDataDescriptor_t, y: *const c_void, weight_bytes: usize, dweights: *mut c_void,
            workspace_bytes: usize, workspace: *mut c_void, reserve_bytes: usize, reserve: *mut c_void
        );
        cudnnBackendCreateDescriptor(kind: cudnnBackendDescriptorType_t, descriptor: *mut cudnnBackendDescriptor_t);
        cudnnBackendDestroyDescriptor(descriptor: cudnnBackendDescriptor_t);
        cudnnBackendFinalize(descriptor: cudnnBackendDescriptor_t);
        cudnnBackendSetAttribute(
            descriptor: cudnnBackendDescriptor_t, name: cudnnBackendAttributeName_t,
            kind: cudnnBackendAttributeType_t, count: i64, values: *const c_void
        );
        cudnnBackendGetAttribute(
            descriptor: cudnnBackendDescriptor_t, name: cudnnBackendAttributeName_t,
            kind: cudnnBackendAttributeType_t, capacity: i64, count: *mut i64, values: *mut c_void
        );
        cudnnBackendExecute(handle: cudnnHandle_t, plan: cudnnBackendDescriptor_t, data: cudnnBackendDescriptor_t);
    }
    families {}
}
