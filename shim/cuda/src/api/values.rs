//! Stream memory operations.

use crate::entry::{In, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::{Action, Batch, Context, Handle, Operation, Result, Stream, fail};
use std::sync::Arc;

const MOST_OPERATIONS: usize = 255;

fn operation(params: &CUstreamBatchMemOpParams) -> Result<Operation> {
    // SAFETY: the union is plain data, and a write is laid out as a wait is.
    let (it, value, barrier) = unsafe {
        (params.waitValue, params.waitValue.__bindgen_anon_1.value64, params.memoryBarrier)
    };
    let action = match it.operation {
        CU_STREAM_MEM_OP_WAIT_VALUE_32 | CU_STREAM_MEM_OP_WAIT_VALUE_64 => match it.flags {
            CU_STREAM_WAIT_VALUE_GEQ => Action::AtLeast,
            CU_STREAM_WAIT_VALUE_EQ => Action::Equal,
            CU_STREAM_WAIT_VALUE_AND => Action::And,
            CU_STREAM_WAIT_VALUE_NOR => Action::Nor,
            flags if flags & CU_STREAM_WAIT_VALUE_FLUSH != 0 => return no_flush(),
            flags => fail!(InvalidValue, "the flags {flags:#x} are not valid here"),
        },
        CU_STREAM_MEM_OP_WRITE_VALUE_32 | CU_STREAM_MEM_OP_WRITE_VALUE_64 => {
            check_flags(it.flags, CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER)
                .map(|()| Action::Write)?
        }
        CU_STREAM_MEM_OP_BARRIER => {
            check_flags(barrier.flags, CU_STREAM_MEMORY_BARRIER_TYPE_GPU)?;
            return Ok(Operation { action: Action::Barrier, address: 0, value: 0, bytes: 0 });
        }
        CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES => return no_flush(),
        other => fail!(InvalidValue, "{other} is not a stream memory operation"),
    };
    let is_wide =
        [CU_STREAM_MEM_OP_WAIT_VALUE_64, CU_STREAM_MEM_OP_WRITE_VALUE_64].contains(&it.operation);
    Ok(Operation { action, address: it.address, value, bytes: if is_wide { 8 } else { 4 } })
}

fn no_flush<T>() -> Result<T> {
    fail!(NotSupported, "flushing remote writes is not supported")
}

pub(super) fn batch(
    context: Arc<Context>,
    list: &[CUstreamBatchMemOpParams],
    flags: u32,
) -> Result<Arc<Batch>> {
    check_flags(flags, 0)?;
    if list.len() > MOST_OPERATIONS {
        fail!(InvalidValue, "a batch has at most {MOST_OPERATIONS} operations, not {}", list.len());
    }
    // SAFETY: the union is plain data.
    let given = list.iter().map(|it| unsafe { it.pad }).collect();
    Batch::new(context, list.iter().map(operation).collect::<Result<_>>()?, given)
}

fn run(stream: &Stream, list: &[CUstreamBatchMemOpParams], flags: u32) -> Result<()> {
    // SAFETY: the batch was just checked, in the stream's context.
    unsafe { stream.run_batch(batch(stream.context.clone(), list, flags)?) }
}

macro_rules! single_operations {
    ($($operation:ident($type:ty): $($name:ident)|+;)*) => {$(
        entry_points! {
            fn $($name)|+ (stream: Handle, address: CUdeviceptr, value: $type, flags: u32) {
                let pad = [$operation.into(), address, value.into(), flags.into(), 0, 0];
                run(&Stream::resolve(stream, DEFAULT)?, &[CUstreamBatchMemOpParams { pad }], 0)
            }
        }
    )*};
}

single_operations! {
    CU_STREAM_MEM_OP_WAIT_VALUE_32(u32): cuStreamWaitValue32 | cuStreamWaitValue32_ptsz
        | cuStreamWaitValue32_v2 | cuStreamWaitValue32_v2_ptsz;
    CU_STREAM_MEM_OP_WAIT_VALUE_64(u64): cuStreamWaitValue64 | cuStreamWaitValue64_ptsz
        | cuStreamWaitValue64_v2 | cuStreamWaitValue64_v2_ptsz;
    CU_STREAM_MEM_OP_WRITE_VALUE_32(u32): cuStreamWriteValue32 | cuStreamWriteValue32_ptsz
        | cuStreamWriteValue32_v2 | cuStreamWriteValue32_v2_ptsz;
    CU_STREAM_MEM_OP_WRITE_VALUE_64(u64): cuStreamWriteValue64 | cuStreamWriteValue64_ptsz
        | cuStreamWriteValue64_v2 | cuStreamWriteValue64_v2_ptsz;
}

entry_points! {
    fn cuStreamBatchMemOp | cuStreamBatchMemOp_ptsz | cuStreamBatchMemOp_v2
        | cuStreamBatchMemOp_v2_ptsz(
        stream: Handle, count: u32, list: In<CUstreamBatchMemOpParams>, flags: u32,
    ) {
        run(&Stream::resolve(stream, DEFAULT)?, list.array(count)?, flags)
    }
}
