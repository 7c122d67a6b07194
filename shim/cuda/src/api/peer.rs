//! What a device shares with the others and with the host. Copies between devices work whether or
//! not one reaches the other's memory.

use crate::entry::{In, Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::driver::device;
use anywarp_runtime::{Context, Handle, Result, fail};

fn check_pair(from: CUdevice, to: CUdevice) -> Result<()> {
    if device(from)?.ordinal == device(to)?.ordinal {
        fail!(InvalidDevice, "device {from} is not its own peer");
    }
    Ok(())
}

/// The forms in which each operation is atomic over a link that is coherent, or else none.
fn atomics(
    (capabilities, operations, count): (Out<u32>, In<CUatomicOperation>, u32),
    coherent: bool,
) -> Result<()> {
    const ANY_SIGN: u32 = CU_ATOMIC_CAPABILITY_SIGNED | CU_ATOMIC_CAPABILITY_UNSIGNED;
    const SCALARS: u32 = CU_ATOMIC_CAPABILITY_SCALAR_32 | CU_ATOMIC_CAPABILITY_SCALAR_64;
    let operations = operations.array(count)?;
    if count == 0 || operations.iter().any(|&operation| operation >= CU_ATOMIC_OPERATION_MAX) {
        fail!(InvalidValue, "the list of operations is empty, or has an unknown one");
    }
    let forms = |&operation: &CUatomicOperation| match operation {
        _ if !coherent => 0,
        // PTX has these for no scalar.
        CU_ATOMIC_OPERATION_FLOAT_MIN | CU_ATOMIC_OPERATION_FLOAT_MAX => 0,
        CU_ATOMIC_OPERATION_EXCHANGE | CU_ATOMIC_OPERATION_CAS => ANY_SIGN | SCALARS,
        CU_ATOMIC_OPERATION_INTEGER_INCREMENT | CU_ATOMIC_OPERATION_INTEGER_DECREMENT => {
            CU_ATOMIC_CAPABILITY_UNSIGNED
                | CU_ATOMIC_CAPABILITY_SCALAR_32
                | CU_ATOMIC_CAPABILITY_REDUCTION
        }
        _ => ANY_SIGN | SCALARS | CU_ATOMIC_CAPABILITY_REDUCTION,
    };
    capabilities.set_all(operations.len(), operations.iter().map(forms))
}

entry_points! {
    fn cuDeviceCanAccessPeer(can: Out<i32>, ordinal: CUdevice, peer: CUdevice) {
        can.set(device(ordinal)?.reaches(device(peer)?).into())
    }

    fn cuDeviceGetP2PAttribute(
        value: Out<i32>, which: CUdevice_P2PAttribute, from: CUdevice, to: CUdevice,
    ) {
        check_pair(from, to)?;
        let known = CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK
            ..=CU_DEVICE_P2P_ATTRIBUTE_ONLY_PARTIAL_NATIVE_ATOMIC_SUPPORTED;
        if !known.contains(&which) {
            fail!(InvalidValue, "{which} is not a peer attribute");
        }
        // Devices cache each other's memory, so the atomics of two at once do not agree.
        let is_access = which == CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED;
        value.set((is_access && device(from)?.reaches(device(to)?)).into())
    }

    fn cuDeviceGetP2PAtomicCapabilities(
        capabilities: Out<u32>, operations: In<CUatomicOperation>, count: u32, from: CUdevice,
        to: CUdevice,
    ) {
        check_pair(from, to).and_then(|()| atomics((capabilities, operations, count), false))
    }

    fn cuDeviceGetHostAtomicCapabilities(
        capabilities: Out<u32>, operations: In<CUatomicOperation>, count: u32, ordinal: CUdevice,
    ) {
        atomics((capabilities, operations, count), device(ordinal)?.properties().coherent)
    }

    fn cuCtxEnablePeerAccess(peer: Handle, flags: u32) {
        check_flags(flags, 0)?;
        Context::current()?.enable_peer(peer)
    }

    fn cuCtxDisablePeerAccess(peer: Handle) {
        Context::current()?.disable_peer(peer)
    }
}
