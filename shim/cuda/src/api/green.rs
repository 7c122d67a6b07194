//! Green contexts, and the shares of a device's multiprocessors that they are made from.

use super::context::{context_or_current, green_behind};
use super::node_params::blank;
use crate::entry::{In, Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::{DeviceSlot, Event, Green, Handle, Result, Stream, driver, fail};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Marks a resource, and the top of a descriptor. CUDA has no call that destroys a descriptor, so its
/// handle is all there is to it: this, the device's ordinal and the count.
const MARK: u32 = 0x6772;

/// Some adjacent multiprocessors. A resource keeps this in its private bytes.
#[derive(Clone, Copy)]
struct Share {
    ordinal: u32,
    first: u32,
    count: u32,
    /// The number of the split that made it, or 0.
    split: u32,
}

impl Share {
    fn new(device: &DeviceSlot, count: Option<u32>) -> Self {
        let count = count.unwrap_or(device.properties().multiprocessors);
        Self { ordinal: device.ordinal as u32, first: 0, count, split: 0 }
    }

    fn of_context(handle: Handle) -> Result<Self> {
        let device = context_or_current(handle)?.device;
        Ok(Self::new(device, green_behind(handle).map(|green| green.multiprocessors)))
    }

    fn read(resource: &CUdevResource) -> Result<Self> {
        let words = resource._internal_padding.as_chunks().0;
        let [mark, ordinal, first, count, split] =
            std::array::from_fn(|at| u32::from_le_bytes(words[at]));
        if resource.type_ != CU_DEV_RESOURCE_TYPE_SM || mark != MARK {
            fail!(
                InvalidResourceType,
                "the resource is not one of multiprocessors from the driver"
            );
        }
        Ok(Self { ordinal, first, count, split })
    }

    /// An empty share is no resource.
    fn resource(self) -> CUdevResource {
        let (mut resource, Self { ordinal, first, count, split }) =
            (blank::<CUdevResource>(), self);
        if count != 0 {
            resource.type_ = CU_DEV_RESOURCE_TYPE_SM;
            let words = [MARK, ordinal, first, count, split].map(u32::to_le_bytes);
            resource._internal_padding.as_chunks_mut().0[..words.len()].copy_from_slice(&words);
            resource.__bindgen_anon_1.sm = CUdevSmResource {
                smCount: count,
                minSmPartitionSize: 1,
                smCoscheduledAlignment: 1,
            };
        }
        resource
    }

    fn report(self, kind: CUdevResourceType, to: Out<CUdevResource>) -> Result<()> {
        if kind != CU_DEV_RESOURCE_TYPE_SM {
            fail!(InvalidResourceType, "{kind} is not a type of resource; multiprocessors are");
        }
        to.set(self.resource())
    }
}

fn descriptor(resources: &[CUdevResource]) -> Result<Handle> {
    let mut shares = resources.iter().map(Share::read).collect::<Result<Vec<_>>>()?;
    shares.sort_by_key(|it| it.first);
    let Some(&Share { ordinal, .. }) = shares.first() else {
        fail!(InvalidValue, "there are no resources")
    };
    if !shares.is_sorted_by(|a, b| a.split == b.split && a.first.saturating_add(a.count) <= b.first)
    {
        fail!(InvalidResourceConfiguration, "the resources are not different parts of one split");
    }
    let count: usize = shares.iter().map(|it| it.count as usize).sum();
    Ok((MARK as usize) << 48 | (ordinal as usize) << 32 | count)
}

entry_points! {
    fn cuDeviceGetDevResource(device: CUdevice, resource: Out<CUdevResource>, kind: CUdevResourceType) {
        Share::new(driver::device(device)?, None).report(kind, resource)
    }

    fn cuCtxGetDevResource(context: Handle, resource: Out<CUdevResource>, kind: CUdevResourceType) {
        Share::of_context(context)?.report(kind, resource)
    }

    fn cuGreenCtxGetDevResource(green: Handle, resource: Out<CUdevResource>, kind: CUdevResourceType) {
        let green = Green::get(green)?;
        Share::new(green.device, Some(green.multiprocessors)).report(kind, resource)
    }

    fn cuCtxGetExecAffinity(affinity: Out<[u32; 2]>, kind: CUexecAffinityType) {
        if kind != CU_EXEC_AFFINITY_TYPE_SM_COUNT {
            fail!(InvalidValue, "{kind} is not a kind of execution affinity");
        }
        affinity.set([kind, Share::of_context(0)?.count])
    }

    fn cuDevSmResourceSplitByCount(
        parts: Out<CUdevResource>, groups: Out<u32>, whole: In<CUdevResource>,
        rest: Out<CUdevResource>, flags: u32, at_least: u32,
    ) {
        static SPLITS: AtomicU32 = AtomicU32::new(1);
        driver::get()?;
        let known = CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING
            | CU_DEV_SM_RESOURCE_SPLIT_MAX_POTENTIAL_CLUSTER_SIZE;
        check_flags(flags, known)?;
        let (whole, count) = (Share::read(whole.get()?)?, at_least.max(1));
        if whole.split != 0 {
            fail!(InvalidResourceConfiguration, "only a green context of a part can be split again");
        }
        if count > whole.count {
            fail!(InvalidResourceConfiguration, "{count} multiprocessors are more than the {} there", whole.count);
        }
        if !parts.is_wanted() {
            return groups.set(whole.count / count);
        }
        let (made, split) = (groups.read()?.min(whole.count / count), SPLITS.fetch_add(1, Relaxed));
        let part = |index, count_of_it| Share { first: index * count, count: count_of_it, split, ..whole };
        parts.set_all(made as usize, (0..made).map(|index| part(index, count).resource()))?;
        rest.offer(part(made, whole.count - made * count).resource());
        groups.set(made)
    }

    fn cuDevResourceGenerateDesc(handle: Out<Handle>, resources: In<CUdevResource>, count: u32) {
        driver::get().and_then(|_| handle.set(descriptor(resources.array(count)?)?))
    }

    fn cuGreenCtxCreate(green: Out<Handle>, descriptor: Handle, device: CUdevice, flags: u32) {
        let (device, count) = (driver::device(device)?, descriptor as u32);
        if flags != CU_GREEN_CTX_DEFAULT_STREAM {
            fail!(InvalidValue, "a green context needs the flag CU_GREEN_CTX_DEFAULT_STREAM, alone");
        }
        let is_possible = (1..=device.properties().multiprocessors).contains(&count);
        if descriptor >> 32 != (MARK as usize) << 16 | device.ordinal || !is_possible {
            fail!(InvalidValue, "{descriptor:#x} is not a descriptor of this device's resources");
        }
        green.fill(|| Green::create(device, count))
    }

    fn cuGreenCtxDestroy(green: Handle) {
        Green::get(green)?.destroy()
    }

    fn cuCtxFromGreenCtx(context: Out<Handle>, green: Handle) {
        context.set(Green::get(green)?.as_context)
    }

    fn cuGreenCtxGetId(green: Handle, id: Out<usize>) {
        let green = green_behind(0).filter(|_| green == 0).map_or_else(|| Green::get(green), Ok)?;
        id.set(green.handle)
    }

    fn cuGreenCtxStreamCreate(stream: Out<Handle>, green: Handle, flags: u32, priority: i32) {
        if flags != CU_STREAM_NON_BLOCKING {
            fail!(InvalidValue, "a green context's stream needs the flag CU_STREAM_NON_BLOCKING, alone");
        }
        stream.fill(|| Green::get(green)?.create_stream(priority))
    }

    fn cuStreamGetGreenCtx(stream: Handle, green: Out<Handle>) {
        green.set(Stream::resolve(stream, DEFAULT)?.green().map_or(0, |it| it.handle))
    }

    fn cuGreenCtxRecordEvent(green: Handle, event: Handle) {
        Event::get(event)?.record_green(&*Green::get(green)?)
    }

    fn cuGreenCtxWaitEvent(green: Handle, event: Handle) {
        Event::get(event)?.hold_back_green(&*Green::get(green)?)
    }
}
