//! Launching kernels.

use crate::entry::In;
use anywarp_abi::cuda::*;
use anywarp_runtime::module::{self, Arguments, Shape};
use anywarp_runtime::{Handle, Result, Stream, fail, submit};

/// Leaves room for the attributes of runtimes newer than our headers.
const UNKNOWN_ATTRIBUTES: CUlaunchAttributeID = 32;

type Pointers = *const *const u8;

/// # Safety
/// `extra` is null, or pairs of a key and a valid value up to the end marker.
pub(super) unsafe fn arguments<'a>(
    separate: Pointers,
    mut extra: Pointers,
) -> Result<Arguments<'a>> {
    let (mut buffer, mut size) = (std::ptr::null(), std::ptr::null::<usize>());
    // SAFETY: the caller vouches for the list.
    unsafe {
        while !extra.is_null() {
            match u32::try_from(*extra as usize) {
                Ok(CU_LAUNCH_PARAM_END_AS_INT) => break,
                Ok(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) => buffer = *extra.add(1),
                Ok(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT) => size = (*extra.add(1)).cast(),
                _ => fail!(InvalidValue, "{:?} is not a key for `extra`", *extra),
            }
            extra = extra.add(2);
        }
        if buffer.is_null() {
            return Ok(Arguments::Separate(separate));
        }
        if !separate.is_null() || size.is_null() {
            fail!(InvalidValue, "a buffer in `extra` needs its size, and no `kernelParams`");
        }
        Ok(Arguments::Packed(std::slice::from_raw_parts(buffer, size.read_unaligned())))
    }
}

/// Zeros stand for no cluster.
pub(super) fn cluster(shape: [u32; 3]) -> Option<[u32; 3]> {
    (shape != [0; 3]).then_some(shape)
}

/// # Safety
/// The attributes are as many as the configuration says.
pub(super) unsafe fn configured(config: &CUlaunchConfig) -> Result<Shape> {
    let mut shape = Shape {
        grid: [config.gridDimX, config.gridDimY, config.gridDimZ],
        block: [config.blockDimX, config.blockDimY, config.blockDimZ],
        dynamic_shared_bytes: config.sharedMemBytes,
        cooperative: false,
        cluster: None,
    };
    // SAFETY: the caller vouches for the list.
    for attribute in unsafe { In::new(config.attrs) }.array(config.numAttrs)? {
        apply_attribute(attribute, &mut shape)?;
    }
    Ok(shape)
}

fn apply_attribute(attribute: &CUlaunchAttribute, shape: &mut Shape) -> Result<()> {
    // SAFETY: the union is plain data, and each arm reads the member that its id names.
    unsafe {
        match attribute.id {
            CU_LAUNCH_ATTRIBUTE_COOPERATIVE => shape.cooperative = attribute.value.cooperative != 0,
            CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION => {
                let size = attribute.value.clusterDim;
                shape.cluster = cluster([size.x, size.y, size.z]);
            }
            // Hints, and leave to overlap with the previous kernel, which need not be taken.
            CU_LAUNCH_ATTRIBUTE_IGNORE
            | CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW
            | CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE
            | CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION
            | CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            | CU_LAUNCH_ATTRIBUTE_PRIORITY
            | CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP
            | CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN
            | CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => {}
            id @ (CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY | UNKNOWN_ATTRIBUTES..) => {
                fail!(InvalidValue, "{id} is not an attribute of a launch")
            }
            id => fail!(NotSupported, "launch attribute {id} is not supported"),
        }
    }
    Ok(())
}

entry_points! {
    fn cuLaunchKernel | cuLaunchKernel_ptsz(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        dynamic_shared_bytes: u32, stream: Handle, separate: Pointers, extra: Pointers,
    ) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [x, y, z]);
        let shape = Shape { grid, block, dynamic_shared_bytes, cooperative: false, cluster: None };
        let stream = Stream::resolve(stream, DEFAULT)?;
        // SAFETY: the program vouches for its arguments and its kernel.
        unsafe { submit::launch(function, shape, arguments(separate, extra)?, &stream) }
    }

    fn cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        dynamic_shared_bytes: u32, stream: Handle, separate: Pointers,
    ) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [x, y, z]);
        let shape = Shape { grid, block, dynamic_shared_bytes, cooperative: true, cluster: None };
        let stream = Stream::resolve(stream, DEFAULT)?;
        // SAFETY: the program vouches for its arguments and its kernel.
        unsafe { submit::launch(function, shape, Arguments::Separate(separate), &stream) }
    }

    fn cuLaunchKernelEx | cuLaunchKernelEx_ptsz(
        config: In<CUlaunchConfig>, function: Handle, separate: Pointers, extra: Pointers,
    ) {
        let config = config.get()?;
        let stream = Stream::resolve(config.hStream as Handle, DEFAULT)?;
        // SAFETY: the program vouches for its attributes, its arguments and its kernel.
        unsafe {
            let shape =
                configured(config).inspect_err(|error| module::note_failed_launch(function, error))?;
            submit::launch(function, shape, arguments(separate, extra)?, &stream)
        }
    }
}
