//! The attributes of streams and of kernel nodes.

use crate::entry::{In, Out};
use anywarp_abi::cuda::*;
use anywarp_runtime::graph::{self, NodeType, Work};
use anywarp_runtime::module::Shape;
use anywarp_runtime::{Attributes, Handle, Result, Stream, fail};

/// An H100's.
pub(super) const MAX_WINDOW_BYTES: u32 = 128 << 20;

fn check_window(value: &[u8]) -> Result<()> {
    // SAFETY: the value is as long as a window, which is plain data.
    let window = unsafe { value.as_ptr().cast::<CUaccessPolicyWindow>().read_unaligned() };
    if window.num_bytes > MAX_WINDOW_BYTES as usize {
        fail!(InvalidValue, "an access policy's window has at most {MAX_WINDOW_BYTES} bytes");
    }
    if !(0.0..=1.0).contains(&window.hitRatio) {
        fail!(InvalidValue, "the hit ratio, {}, is not between 0 and 1", window.hitRatio);
    }
    if window.hitProp > CU_ACCESS_PROPERTY_PERSISTING
        || window.missProp > CU_ACCESS_PROPERTY_STREAMING
    {
        fail!(
            InvalidValue,
            "a hit is normal, streaming or persisting, and a miss normal or streaming"
        );
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Stream,
    Node,
}

/// The bytes of an attribute that has not been set.
fn default(id: CUlaunchAttributeID, holder: Holder) -> Result<&'static [u8]> {
    Ok(match (id, holder) {
        (CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW, _) => &[0; size_of::<CUaccessPolicyWindow>()],
        (CU_LAUNCH_ATTRIBUTE_PRIORITY | CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN, _) => &[0; 4],
        (CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP, _) => &[0; 2],
        // -1: the context's flags decide.
        (CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY, Holder::Stream) => &[0xff; 4],
        (CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, Holder::Node) => &[0; 4],
        (CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, Holder::Node) => &[0xff; 4],
        (CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION, Holder::Node) => &[0; 12],
        (CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE, Holder::Node) => {
            fail!(NotSupported, "updating a node from the device is not supported")
        }
        (_, Holder::Stream) => fail!(InvalidValue, "{id} is not an attribute of a stream"),
        (_, Holder::Node) => fail!(InvalidValue, "{id} is not an attribute of a kernel node"),
    })
}

fn get(
    attributes: &Attributes,
    id: CUlaunchAttributeID,
    holder: Holder,
    to: Out<u8>,
) -> Result<()> {
    if id == CU_LAUNCH_ATTRIBUTE_PRIORITY {
        return to.cast().set(attributes.clamped_priority());
    }
    let value = attributes.get(id).unwrap_or(default(id, holder)?);
    to.set_all(value.len(), value.iter().copied())
}

fn set(
    attributes: &mut Attributes,
    id: CUlaunchAttributeID,
    holder: Holder,
    from: In<u8>,
) -> Result<()> {
    let value = from.list(default(id, holder)?.len())?;
    let mut words = value.as_chunks().0.iter().copied().map(u32::from_le_bytes);
    let (first, policies) =
        (words.next().unwrap_or(0), CU_SYNC_POLICY_AUTO..=CU_SYNC_POLICY_BLOCKING_SYNC);
    match id {
        CU_LAUNCH_ATTRIBUTE_PRIORITY => attributes.priority = first.cast_signed(),
        CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY if !policies.contains(&first) => {
            fail!(InvalidValue, "{first} is not a synchronisation policy")
        }
        CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW => {
            check_window(value).map(|()| attributes.set(id, value))?
        }
        _ => attributes.set(id, value),
    }
    Ok(())
}

fn kernel_work(node: Handle) -> Result<Work> {
    let work = graph::work_of(node)?;
    work.expect(NodeType::Kernel).map(|()| work)
}

fn set_cooperative(node: Handle, cooperative: bool) -> Result<()> {
    match kernel_work(node)? {
        work if work.is_cooperative() == cooperative => Ok(()),
        Work::Kernel(kernel) => graph::set_work(node, kernel.with_cooperation(cooperative)?),
        _ => fail!(InvalidValue, "a library's call cannot be made cooperative"),
    }
}

fn set_cluster(node: Handle, cluster: Option<[u32; 3]>) -> Result<()> {
    match kernel_work(node)? {
        work if work.cluster() == cluster => Ok(()),
        Work::Kernel(kernel) => {
            graph::set_work(node, kernel.with_shape(Shape { cluster, ..kernel.prepared.shape })?)
        }
        _ => fail!(InvalidValue, "a library's call cannot be given a cluster"),
    }
}

entry_points! {
    fn cuStreamGetAttribute | cuStreamGetAttribute_ptsz(
        stream: Handle, id: CUlaunchAttributeID, value: Out<u8>,
    ) {
        Stream::resolve(stream, DEFAULT)?.attributes(|it| get(it, id, Holder::Stream, value))
    }

    fn cuStreamSetAttribute | cuStreamSetAttribute_ptsz(
        stream: Handle, id: CUlaunchAttributeID, value: In<u8>,
    ) {
        Stream::resolve(stream, DEFAULT)?.attributes(|it| set(it, id, Holder::Stream, value))
    }

    fn cuStreamCopyAttributes | cuStreamCopyAttributes_ptsz(to: Handle, from: Handle) {
        let (to, from) = (Stream::resolve(to, DEFAULT)?, Stream::resolve(from, DEFAULT)?);
        if to.context.id != from.context.id {
            fail!(InvalidValue, "the streams belong to different contexts");
        }
        let copy = from.attributes(|it| it.clone());
        to.attributes(|it| *it = copy);
        Ok(())
    }

    fn cuGraphKernelNodeGetAttribute(node: Handle, id: CUlaunchAttributeID, value: Out<u8>) {
        if id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE {
            return value.cast().set(i32::from(kernel_work(node)?.is_cooperative()));
        }
        if id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION {
            return value.cast().set(kernel_work(node)?.cluster().unwrap_or_default());
        }
        graph::attributes(node, |it| get(it, id, Holder::Node, value))?
    }

    fn cuGraphKernelNodeSetAttribute(node: Handle, id: CUlaunchAttributeID, value: In<u8>) {
        if id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE {
            return set_cooperative(node, value.list(4)? != [0; 4]);
        }
        if id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION {
            let words = value.list(12)?.as_chunks().0;
            let shape = [0, 1, 2].map(|axis| u32::from_le_bytes(words[axis]));
            return set_cluster(node, super::launch::cluster(shape));
        }
        graph::attributes(node, |it| set(it, id, Holder::Node, value))?
    }

    fn cuGraphKernelNodeCopyAttributes(to: Handle, from: Handle) {
        let (target, source) = (kernel_work(to)?, kernel_work(from)?);
        if target.context().map(|it| it.id) != source.context().map(|it| it.id) {
            fail!(InvalidValue, "the nodes belong to different contexts");
        }
        set_cluster(to, source.cluster())?;
        set_cooperative(to, source.is_cooperative())?;
        let copy = graph::attributes(from, |it| it.clone())?;
        graph::attributes(to, |it| *it = copy)
    }
}
