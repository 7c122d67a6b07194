//! What each epilogue consists of.

use anywarp_abi::cublas::*;
use anywarp_blas::{Activation, Bias};
use anywarp_common::fail;
use anywarp_cublas_common::Result;

/// The last part says whether it has an auxiliary matrix.
pub fn convert(epilogue: cublasLtEpilogue_t) -> Result<(Activation, Bias, bool)> {
    Ok(match epilogue {
        CUBLASLT_EPILOGUE_DEFAULT => (Activation::None, Bias::None, false),
        CUBLASLT_EPILOGUE_BIAS => (Activation::None, Bias::Added, false),
        CUBLASLT_EPILOGUE_BGRADA => (Activation::None, Bias::SumOfA, false),
        CUBLASLT_EPILOGUE_BGRADB => (Activation::None, Bias::SumOfB, false),
        CUBLASLT_EPILOGUE_RELU => (Activation::Relu, Bias::None, false),
        CUBLASLT_EPILOGUE_RELU_BIAS => (Activation::Relu, Bias::Added, false),
        CUBLASLT_EPILOGUE_RELU_AUX => (Activation::Relu, Bias::None, true),
        CUBLASLT_EPILOGUE_RELU_AUX_BIAS => (Activation::Relu, Bias::Added, true),
        CUBLASLT_EPILOGUE_DRELU => (Activation::ReluGradient, Bias::None, true),
        CUBLASLT_EPILOGUE_DRELU_BGRAD => (Activation::ReluGradient, Bias::SumOfResult, true),
        CUBLASLT_EPILOGUE_GELU => (Activation::Gelu, Bias::None, false),
        CUBLASLT_EPILOGUE_GELU_BIAS => (Activation::Gelu, Bias::Added, false),
        CUBLASLT_EPILOGUE_GELU_AUX => (Activation::Gelu, Bias::None, true),
        CUBLASLT_EPILOGUE_GELU_AUX_BIAS => (Activation::Gelu, Bias::Added, true),
        CUBLASLT_EPILOGUE_DGELU => (Activation::GeluGradient, Bias::None, true),
        CUBLASLT_EPILOGUE_DGELU_BGRAD => (Activation::GeluGradient, Bias::SumOfResult, true),
        _ => fail!(INVALID_VALUE, "{epilogue} is not an epilogue"),
    })
}
