//! Loads code objects, and launches them.

use super::coarse::Grants;
use super::hip::*;
use super::occupancy::Usage;
use super::{Gpu, native};
use crate::gpu::dispatch::{self, Needs};
use crate::gpu::native::own;
use crate::gpu::stream::Stream;
use crate::{Code, Error, Footprint, Launch, Monitor, Result};
use anywarp_contract::Variant;
use anywarp_contract::amd::Image;
use anywarp_contract::launch::Header;
use smallvec::SmallVec;
use std::ffi::{CString, c_void};

pub struct HipKernel {
    gpu: &'static Gpu,
    /// HIP may go on reading the code object.
    image: Image,
    usage: Option<Usage>,
    module: Handle<ihipModule_t>,
    function: Handle<ihipModuleSymbol_t>,
}

impl HipKernel {
    pub fn load(gpu: &'static Gpu, image: Image) -> Result<Self> {
        let symbol = CString::new(image.symbol.as_str()).unwrap_or_default();
        let mut module = std::ptr::null_mut();
        // SAFETY: the compiler made the code object, and each call writes one pointer.
        unsafe {
            hip!(gpu, hipModuleLoadData(&mut module, image.code.as_ptr().cast()))?;
            let (module, function) = (Handle(module), Handle(std::ptr::null_mut()));
            let mut kernel = Self { gpu, usage: Usage::of(&image), image, module, function };
            hip!(
                gpu,
                hipModuleGetFunction(&mut kernel.function.0, kernel.module.0, symbol.as_ptr())
            )?;
            Ok(kernel)
        }
    }

    fn needs(&self, header: &Header) -> Needs {
        Needs {
            variant: self.image.variant,
            reports: self.image.reports,
            work_items: self.image.packing.work_items(self.image.threads),
            shared_bytes: self.image.fixed_shared_bytes.saturating_add(header.dynamic_shared_bytes),
            room: self.gpu.properties.shared_bytes,
        }
    }
}

impl Code for HipKernel {
    fn variant_needed(&self, header: &Header) -> Option<Variant> {
        self.needs(header).other_variant(header)
    }

    fn footprint(&self, threads: u32, dynamic_shared_bytes: u32) -> Option<Footprint> {
        let (gpu, image) = (self.gpu, &self.image);
        let lds = image.fixed_shared_bytes.saturating_add(dynamic_shared_bytes);
        let work_items = image.packing.work_items(threads);
        let footprint = self.usage?.footprint(&gpu.properties, gpu.processor(), work_items, lds);
        // A slab holds only a few blocks.
        let is_in_slab = image.variant == Variant::Slab || lds > gpu.properties.shared_bytes;
        Some(if is_in_slab { Footprint { blocks: 1, ..footprint } } else { footprint })
    }
}

impl Drop for HipKernel {
    fn drop(&mut self) {
        // SAFETY: queues hold the kernel until its launches have run.
        self.gpu.mention(unsafe { hip!(self.gpu, hipModuleUnload(self.module.0)) });
    }
}

/// One launch as HIP takes it, but for its arguments.
#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    pub function: usize,
    pub groups: [u32; 3],
    pub work_items: u32,
    pub lds: u32,
}

/// Gives `call` the list through which HIP takes arguments as one buffer.
pub fn with_buffer<T>(arguments: &[u128], call: impl FnOnce(*mut *mut c_void) -> T) -> T {
    let mut size = size_of_val(arguments);
    let mut extra = [
        LAUNCH_PARAM_BUFFER_POINTER as usize as *mut c_void,
        arguments.as_ptr().cast_mut().cast(),
        LAUNCH_PARAM_BUFFER_SIZE as usize as *mut c_void,
        (&raw mut size).cast(),
        LAUNCH_PARAM_END as usize as *mut c_void,
    ];
    call(extra.as_mut_ptr())
}

/// HIP 7 reports even a kernel's own fault at its launch, if it comes soon. CUDA's next call does.
pub fn launched(outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| if matches!(error, Error::Lost(_)) { Ok(()) } else { Err(error) })
}

/// As [`dispatch::in_pieces`], with the extents after the arguments. `grants` begins if it must.
pub fn in_pieces(
    launch: &Launch,
    stream: &mut Stream,
    monitor: &Monitor,
    grants: &mut Option<Grants>,
    mut queue: impl FnMut(Shape, &mut [u128]) -> Result<()>,
) -> Result<()> {
    let (kernel, header) = (own::<HipKernel>(&*launch.code), dispatch::header(launch));
    let needs = kernel.needs(&header);
    let (function, work_items) = (kernel.function.0 as usize, needs.work_items);
    let lds = if needs.variant == Variant::Slab { 0 } else { header.dynamic_shared_bytes };
    dispatch::in_pieces(launch, &needs, stream, monitor, |_, arguments, groups| {
        let shape = Shape { function, groups, work_items, lds };
        if kernel.image.bases.is_empty() {
            return queue(shape, arguments);
        }
        let grants = grants.get_or_insert_with(Grants::begin);
        let mut extent = |&offset: &u32| {
            let pointer = arguments[offset as usize / 16] >> (8 * (offset % 16));
            u128::from(grants.extent(pointer as u64))
        };
        let mut extended = SmallVec::<[u128; 32]>::from_slice(arguments);
        for pair in kernel.image.bases.chunks(2) {
            extended.push(pair.iter().rfold(0, |words, offset| words << 64 | extent(offset)));
        }
        queue(shape, &mut extended)
    })
}

/// # Safety
/// The arguments suit the kernel, and its memory accesses are valid.
pub unsafe fn run(launch: &Launch, stream: &mut Stream, monitor: &Monitor) -> Result<()> {
    let (native, mut grants) = (own::<native::Stream>(stream.native), None);
    native.gather()?;
    let outcome = in_pieces(launch, stream, monitor, &mut grants, |shape, arguments| {
        let Shape { function, groups: [x, y, z], work_items, lds } = shape;
        let (function, stream, none) = (function as _, native.handle.0, std::ptr::null_mut());
        // SAFETY: HIP copies the arguments, and the caller vouches for the rest.
        launched(with_buffer(arguments, |extra| unsafe {
            hip!(
                native.gpu,
                hipModuleLaunchKernel(
                    function, x, y, z, work_items, 1, 1, lds, stream, none, extra
                )
            )
        }))
    });
    outcome.and(grants.map_or(Ok(()), |grants| launched(grants.finish(native))))
}
