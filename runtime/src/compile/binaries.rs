//! What an OpenCL driver has compiled, on disk.

use crate::cache::{Cache, OPENCL};
use crate::log;
use serde_bytes::{ByteBuf, Bytes};
use std::sync::LazyLock;

pub struct DriverBinaries;

static CACHE: LazyLock<Option<Cache>> = LazyLock::new(Cache::of_user);

impl anywarp_device::intel::Binaries for DriverBinaries {
    fn load(&self, key: &[u8]) -> Option<Vec<u8>> {
        CACHE.as_ref()?.load(OPENCL, &blake3::hash(key)).map(ByteBuf::into_vec)
    }

    fn store(&self, key: &[u8], binary: &[u8]) {
        log::debug(format_args!("the OpenCL driver built a binary of {} bytes", binary.len()));
        CACHE.iter().for_each(|cache| cache.store(OPENCL, &blake3::hash(key), &Bytes::new(binary)));
    }
}
