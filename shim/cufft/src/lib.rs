//! The C interface of libcufft. `cargo xtask dist` links it once for each major version.
//!
//! Every exported function asks of its caller what cuFFT's documentation asks.

#![allow(non_snake_case, clippy::too_many_arguments)]

mod api;
mod convert;
mod handles;
mod missing;

use anywarp_abi::cufft as abi;

type Result<T> = std::result::Result<T, anywarp_common::entry::Failure<abi::Status>>;
