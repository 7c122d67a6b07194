//! Batches of copies. Every copy is checked before any is submitted.

use crate::entry::{In, Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::array::Array;
use anywarp_runtime::memory::{CheckedCopy, Location, Side};
use anywarp_runtime::submit::Timing;
use anywarp_runtime::{Error, Handle, Result, Stream, fail};

/// For each of `count` items, the one of `values` that applies: each does from its index on.
pub(super) fn spread<'a, T>(values: &'a [T], firsts: &[usize], count: usize) -> Result<Vec<&'a T>> {
    let is_valid = firsts.is_sorted_by(|a, b| a < b) && firsts.first() == Some(&0);
    if !is_valid || firsts.last().is_some_and(|&last| last >= count) {
        fail!(InvalidValue, "the indices must rise from 0 and stay below the count, {count}");
    }
    Ok((0..count).map(|item| &values[firsts.partition_point(|&first| first <= item) - 1]).collect())
}

fn timing(order: CUmemcpySrcAccessOrder, flags: u32) -> Result<Timing> {
    check_flags(flags, CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE)?;
    Ok(match order {
        CU_MEMCPY_SRC_ACCESS_ORDER_STREAM => Timing::InOrder,
        CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL => Timing::ReadNow,
        CU_MEMCPY_SRC_ACCESS_ORDER_ANY => Timing::Async,
        _ => fail!(InvalidValue, "{order} is not an order of access"),
    })
}

/// The index of a copy that is refused goes to `failed`.
fn run(
    stream: &Stream,
    copies: impl Iterator<Item = Result<(CheckedCopy, Timing)>>,
    failed: &Out<usize>,
) -> Result<()> {
    let number = |(index, copy): (usize, Result<_>)| {
        copy.inspect_err(|_| failed.offer(index))
            .map_err(|error| Error::new(error.status, format!("copy {index}: {error}")))
    };
    let copies = copies.enumerate().map(number).collect::<Result<Vec<_>>>()?;
    if copies.is_empty() {
        fail!(InvalidValue, "the batch is empty");
    }
    // SAFETY: the caller of the entry point vouches for its pageable memory.
    copies.into_iter().try_for_each(|(copy, timing)| unsafe { copy.submit(stream, timing) })
}

fn linear(
    stream: &Stream,
    ([to, from, sizes], count): ([In<u64>; 3], usize),
    (attributes, firsts, kinds): (In<CUmemcpyAttributes>, In<usize>, usize),
    failed: &Out<usize>,
) -> Result<()> {
    let (to, from, sizes) = (to.list(count)?, from.list(count)?, sizes.list(count)?);
    let attributes = spread(attributes.list(kinds)?, firsts.list(kinds)?, count)?;
    let copies = attributes.iter().enumerate().map(|(index, it)| {
        let [to, from] = [to, from].map(|side| Side::linear(side[index], Location::Any));
        let copy = CheckedCopy::new(to, from, [sizes[index] as usize, 1, 1])?;
        Ok((copy, timing(it.srcAccessOrder, it.flags)?))
    });
    run(stream, copies, failed)
}

/// The size of the elements in which a copy counts: its arrays', else a byte.
fn element_bytes(copy: &CUDA_MEMCPY3D_BATCH_OP) -> Result<usize> {
    let [to, from] = [&copy.dst, &copy.src].map(|operand| {
        // SAFETY: the union is plain data.
        let array = unsafe { operand.op.array.array } as Handle;
        let bytes = || Array::get(array).map(|it| it.layout.format.element_bytes());
        (operand.type_ == CU_MEMCPY_OPERAND_TYPE_ARRAY).then(bytes).transpose()
    });
    match (to?, from?) {
        (Some(to), Some(from)) if to != from => {
            fail!(InvalidValue, "the arrays have elements of {to} and of {from} bytes")
        }
        (to, from) => Ok(to.or(from).unwrap_or(1)),
    }
}

fn side(operand: &CUmemcpy3DOperand, extent: [usize; 3], element: usize) -> Result<Side> {
    let [width, rows, _] = extent;
    match operand.type_ {
        CU_MEMCPY_OPERAND_TYPE_POINTER => {
            // SAFETY: the union is plain data.
            let it = unsafe { operand.op.ptr };
            let or_tight = |given, tight| if given == 0 { tight } else { given };
            let pitch = or_tight(it.rowLength.saturating_mul(element), width);
            let height = or_tight(it.layerHeight, rows);
            Ok(Side { pitch, height, ..Side::linear(it.ptr, Location::Any) })
        }
        CU_MEMCPY_OPERAND_TYPE_ARRAY => {
            // SAFETY: the union is plain data.
            let (array, at) = unsafe { (operand.op.array.array, operand.op.array.offset) };
            Array::side(array as Handle, [at.x.saturating_mul(element), at.y, at.z], extent)
        }
        other => fail!(InvalidValue, "{other} is not a type of operand"),
    }
}

fn boxes(
    stream: &Stream,
    list: &[CUDA_MEMCPY3D_BATCH_OP],
    flags: u64,
    failed: &Out<usize>,
) -> Result<()> {
    super::mapped::no_flags(flags)?;
    let copies = list.iter().map(|it| {
        let element = element_bytes(it)?;
        let extent = [it.extent.width.saturating_mul(element), it.extent.height, it.extent.depth];
        let (to, from) = (side(&it.dst, extent, element)?, side(&it.src, extent, element)?);
        let copy = CheckedCopy::new(to, from, extent)?;
        Ok((copy, timing(it.srcAccessOrder, it.flags)?))
    });
    run(stream, copies, failed)
}

entry_points! {
    fn cuMemcpyBatchAsync | cuMemcpyBatchAsync_ptsz(
        to: In<u64>, from: In<u64>, sizes: In<u64>, count: usize,
        attributes: In<CUmemcpyAttributes>, firsts: In<usize>, kinds: usize, failed: Out<usize>,
        stream: Handle,
    ) {
        failed.offer(usize::MAX);
        let stream = Stream::resolve(stream, DEFAULT)?;
        linear(&stream, ([to, from, sizes], count), (attributes, firsts, kinds), &failed)
    }

    fn cuMemcpyBatchAsync_v2 | cuMemcpyBatchAsync_v2_ptsz(
        to: In<u64>, from: In<u64>, sizes: In<u64>, count: usize,
        attributes: In<CUmemcpyAttributes>, firsts: In<usize>, kinds: usize, stream: Handle,
    ) {
        let stream = Stream::resolve(stream, DEFAULT)?;
        linear(&stream, ([to, from, sizes], count), (attributes, firsts, kinds), &Out::default())
    }

    fn cuMemcpy3DBatchAsync | cuMemcpy3DBatchAsync_ptsz(
        count: usize, list: In<CUDA_MEMCPY3D_BATCH_OP>, failed: Out<usize>, flags: u64,
        stream: Handle,
    ) {
        failed.offer(usize::MAX);
        boxes(&Stream::resolve(stream, DEFAULT)?, list.list(count)?, flags, &failed)
    }

    fn cuMemcpy3DBatchAsync_v2 | cuMemcpy3DBatchAsync_v2_ptsz(
        count: usize, list: In<CUDA_MEMCPY3D_BATCH_OP>, flags: u64, stream: Handle,
    ) {
        boxes(&Stream::resolve(stream, DEFAULT)?, list.list(count)?, flags, &Out::default())
    }
}
