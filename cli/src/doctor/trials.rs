//! A kernel and a GEMM, through the installed libraries as a program would use them.

use anyhow::{Result, ensure};
use libloading::Library;
use std::{
    ffi::{c_char, c_void},
    path::Path,
    ptr::null_mut,
};

pub const PASSED: &str = "ok";

type Handle = *mut c_void;

/// Each thread writes its neighbour's index, which it gets through shared memory and a shuffle.
const PTX: &str = ".version 7.0\n.target sm_70\n.address_size 64\n\
    .visible .entry neighbours(.param .u64 out) {\n\
    .reg .u32 t, at, v; .reg .u64 to; .reg .f32 f; .shared .u32 tile[64];\n\
    mov.u32 t, %tid.x; mov.u32 v, tile; mad.lo.u32 at, t, 4, v; st.shared.u32 [at], t; bar.sync 0;\n\
    xor.b32 at, t, 32; mad.lo.u32 at, at, 4, v; ld.shared.u32 v, [at];\n\
    shfl.sync.bfly.b32 v, v, 1, 31, -1; cvt.rn.f32.u32 f, v;\n\
    ld.param.u64 to, [out]; mad.wide.u32 to, t, 4, to; st.f32 [to], f; ret; }\0";

/// Calls a function, given each argument with its C type.
macro_rules! call {
    ($library:expr, $name:ident($($value:expr => $type:ty),*)) => {{
        type Function = unsafe extern "C" fn($($type),*) -> u32;
        // SAFETY: every use gives the types of NVIDIA's headers, and pointers that outlive the call.
        let status = unsafe { $library.get::<Function>(stringify!($name).as_bytes())?($($value),*) };
        ensure!(status == 0, "{} returned {status}", stringify!($name));
    }};
}

pub struct Libraries {
    cuda: Library,
    cublas: Library,
}

impl Libraries {
    pub fn open(folder: &Path) -> Result<Self> {
        // SAFETY: they are ours, and do nothing on loading.
        let open = |name| unsafe { Library::new(folder.join(name)) };
        Ok(Self { cuda: open("libcuda.so.1")?, cublas: open("libcublas.so.12")? })
    }

    fn enter(&self, ordinal: i32) -> Result<()> {
        let mut context = null_mut();
        call!(self.cuda, cuInit(0 => u32));
        call!(self.cuda, cuCtxCreate_v2(&mut context => *mut Handle, 0 => u32, ordinal => i32));
        Ok(())
    }

    fn upload(&self, values: &[f32]) -> Result<u64> {
        let (mut address, bytes) = (0, size_of_val(values));
        call!(self.cuda, cuMemAlloc_v2(&mut address => *mut u64, bytes => usize));
        call!(self.cuda, cuMemcpyHtoD_v2(address => u64, values.as_ptr() => *const f32, bytes => usize));
        Ok(address)
    }

    fn expect(&self, address: u64, expected: &[f32]) -> Result<()> {
        let mut found = vec![0.0; expected.len()];
        call!(self.cuda, cuMemcpyDtoH_v2(found.as_mut_ptr() => *mut f32, address => u64, size_of_val(expected) => usize));
        ensure!(found == expected, "the result is wrong");
        Ok(())
    }

    pub fn try_kernel(&self, ordinal: i32) -> Result<()> {
        self.enter(ordinal)?;
        let (out, mut module, mut function) = (self.upload(&[-1.0; 64])?, null_mut(), null_mut());
        call!(self.cuda, cuModuleLoadData(&mut module => *mut Handle, PTX.as_ptr() => *const u8));
        call!(self.cuda, cuModuleGetFunction(&mut function => *mut Handle, module => Handle, c"neighbours".as_ptr() => *const c_char));
        call!(self.cuda, cuLaunchKernel(
            function => Handle, 1 => u32, 1 => u32, 1 => u32, 64 => u32, 1 => u32, 1 => u32, 0 => u32,
            null_mut() => Handle, &&out => &&u64, null_mut() => Handle
        ));
        self.expect(out, &Vec::from_iter((0..64).map(|thread| (thread ^ 33) as f32)))
    }

    /// With whole numbers, whose sums are exact in any order.
    pub fn try_gemm(&self, ordinal: i32) -> Result<()> {
        const N: usize = 32;
        self.enter(ordinal)?;
        let [a, b] =
            [5, 7].map(|modulus| Vec::from_iter((0..N * N).map(|index| (index % modulus) as f32)));
        let product =
            |index: usize| (0..N).map(|k| a[k * N + index % N] * b[index / N * N + k]).sum();
        let (x, y, z) = (self.upload(&a)?, self.upload(&b)?, self.upload(&[-1.0; N * N])?);
        let (mut handle, n) = (null_mut(), N as i32);
        call!(self.cublas, cublasCreate_v2(&mut handle => *mut Handle));
        call!(self.cublas, cublasSgemm_v2(
            handle => Handle, 0 => i32, 0 => i32, n => i32, n => i32, n => i32, &1.0 => &f32,
            x => u64, n => i32, y => u64, n => i32, &0.0 => &f32, z => u64, n => i32
        ));
        self.expect(z, &Vec::from_iter((0..N * N).map(product)))
    }
}
