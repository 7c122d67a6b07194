//! A kernel and a GEMM, through the installed libraries as a program would use them.

use anyhow::{Result, ensure};
use anywarp_driver::{Driver, Launch};
use libloading::Library;
use std::ffi::CStr;
use std::{path::Path, ptr};

pub const PASSED: &str = "ok";

/// Each thread writes its neighbour's index, which it gets through shared memory and a shuffle.
const PTX: &CStr = c".version 7.0\n.target sm_70\n.address_size 64\n\
    .visible .entry neighbours(.param .u64 out) {\n\
    .reg .u32 t, at, v; .reg .u64 to; .reg .f32 f; .shared .u32 tile[64];\n\
    mov.u32 t, %tid.x; mov.u32 v, tile; mad.lo.u32 at, t, 4, v; st.shared.u32 [at], t; bar.sync 0;\n\
    xor.b32 at, t, 32; mad.lo.u32 at, at, 4, v; ld.shared.u32 v, [at];\n\
    shfl.sync.bfly.b32 v, v, 1, 31, -1; cvt.rn.f32.u32 f, v;\n\
    ld.param.u64 to, [out]; mad.wide.u32 to, t, 4, to; st.f32 [to], f; ret; }";

pub struct Libraries {
    cuda: Driver,
    cublas: Library,
}

impl Libraries {
    pub fn open(folder: &Path) -> Result<Self> {
        let cuda = Driver::open(folder.join("libcuda.so.1"))?;
        // SAFETY: it is ours, and does nothing on loading.
        Ok(Self { cuda, cublas: unsafe { Library::new(folder.join("libcublas.so.12")) }? })
    }

    pub fn try_kernel(&self, ordinal: i32) -> Result<()> {
        let cuda = &self.cuda;
        cuda.enter_new_context(ordinal)?;
        let out = cuda.allocate_with(&[-1f32; 64])?;
        let function = cuda.function(cuda.load_ptx(PTX)?, c"neighbours")?;
        let arguments = &[ptr::from_ref(&out).cast()];
        // SAFETY: the kernel writes one element of `out` for each thread.
        unsafe { cuda.launch(&Launch { arguments, ..Launch::new(function, [1; 3], [64, 1, 1]) }) }?;
        let expected = Vec::from_iter((0..64).map(|thread| (thread ^ 33) as f32));
        ensure!(cuda.download::<f32>(out, 64)? == expected, "the result is wrong");
        Ok(())
    }

    pub fn try_gemm(&self, ordinal: i32) -> Result<()> {
        self.cuda.enter_new_context(ordinal)?;
        anywarp_selftest::check_sgemm(&self.cuda, &self.cublas)
    }
}
