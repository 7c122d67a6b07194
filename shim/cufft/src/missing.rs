//! The exports that are not implemented.

use crate::abi::Status;
use anywarp_common::stub;

macro_rules! missing {
    (callback $name:ident) => {
        stub!($name, Status, Status::NOT_SUPPORTED, ": anywarp's cuFFT has no callbacks");
    };
    (several_gpus $name:ident) => {
        stub!(
            $name,
            Status,
            Status::NOT_SUPPORTED,
            ": anywarp's cuFFT has no plans for several GPUs"
        );
    };
    (undocumented $name:ident) => {
        stub!($name, Status, Status::NOT_SUPPORTED, "");
    };
}

include!(concat!(env!("OUT_DIR"), "/missing.rs"));

// CUDA 12's header turns `cufftXtSetJITCallback` into this.
missing!(callback __cufftXtSetJITCallback_12_7);
