//! Stream-ordered allocation and its pools.

use super::node_params::blank;
use crate::entry::{In, Out};
use anywarp_abi::cuda::*;
use anywarp_runtime::memory::{Access, Gauge, Home, Kind, Pool, Sharing};
use anywarp_runtime::{CaptureMode, DeviceSlot, Error, Handle, Result, Status, Stream};
use anywarp_runtime::{driver, fail, submit};
use std::path::Path;
use std::sync::Arc;

const HOST: Home = Home { kind: Kind::Pinned(0), ordinal: 0 };

fn is_numa_node(id: i32) -> bool {
    id == 0 || Path::new(&format!("/sys/devices/system/node/node{id}")).exists()
}

fn home_at(location: CUmemLocation, kind: CUmemAllocationType) -> Result<Home> {
    let home = match location.type_ {
        CU_MEM_LOCATION_TYPE_DEVICE => {
            let invalid = |error| Error { status: Status::InvalidValue, ..error };
            driver::get().and_then(|_| on_device(location.id).map_err(invalid))?
        }
        CU_MEM_LOCATION_TYPE_HOST => driver::get().map(|_| HOST)?,
        CU_MEM_LOCATION_TYPE_NONE if kind == CU_MEM_ALLOCATION_TYPE_MANAGED => {
            driver::get().map(|_| HOST)?
        }
        // The node is a hint: Linux places each page when it is first touched.
        CU_MEM_LOCATION_TYPE_HOST_NUMA if is_numa_node(location.id) => {
            driver::get().map(|_| HOST)?
        }
        CU_MEM_LOCATION_TYPE_HOST_NUMA => {
            fail!(InvalidValue, "there is no NUMA node {}", location.id)
        }
        other => fail!(InvalidValue, "{other} is not a location for a pool"),
    };
    match kind {
        CU_MEM_ALLOCATION_TYPE_PINNED => Ok(home),
        CU_MEM_ALLOCATION_TYPE_MANAGED => Ok(Home { kind: Kind::Managed, ..home }),
        _ => fail!(InvalidValue, "{kind} is not a type of allocation"),
    }
}

pub(super) fn home_of(properties: &CUmemPoolProps) -> Result<Home> {
    if properties.handleTypes != CU_MEM_HANDLE_TYPE_NONE || properties.usage != 0 {
        fail!(NotSupported, "exporting a graph's memory, and decompression, are not supported");
    }
    home_at(properties.location, properties.allocType)
}

fn create(properties: &CUmemPoolProps) -> Result<Handle> {
    let home = home_of(&CUmemPoolProps { handleTypes: CU_MEM_HANDLE_TYPE_NONE, ..*properties })?;
    if properties.handleTypes == CU_MEM_HANDLE_TYPE_NONE {
        return Ok(Pool::create(home, properties.maxSize, Sharing::Private));
    }
    super::mapped::check_handle_type(properties.handleTypes)?;
    if home.kind != Kind::Device {
        fail!(NotSupported, "exporting a pool of host or managed memory is not supported");
    }
    driver::device(home.ordinal as i32)?.check_shares_memory()?;
    Ok(Pool::create(home, properties.maxSize, Sharing::Exportable))
}

pub(super) fn properties_of(Home { kind, ordinal }: Home) -> CUmemPoolProps {
    let type_ =
        if kind.is_host() { CU_MEM_LOCATION_TYPE_HOST } else { CU_MEM_LOCATION_TYPE_DEVICE };
    let allocType = if kind == Kind::Managed {
        CU_MEM_ALLOCATION_TYPE_MANAGED
    } else {
        CU_MEM_ALLOCATION_TYPE_PINNED
    };
    CUmemPoolProps { allocType, location: CUmemLocation { type_, id: ordinal as i32 }, ..blank() }
}

pub(super) fn access_of(flags: CUmemAccess_flags) -> Result<Access> {
    Ok(match flags {
        CU_MEM_ACCESS_FLAGS_PROT_NONE => Access::None,
        CU_MEM_ACCESS_FLAGS_PROT_READ => Access::Read,
        CU_MEM_ACCESS_FLAGS_PROT_READWRITE => Access::ReadWrite,
        _ => fail!(InvalidValue, "{flags:#x} is not a kind of access"),
    })
}

pub(super) fn flags_of(access: Access) -> CUmemAccess_flags {
    match access {
        Access::None => CU_MEM_ACCESS_FLAGS_PROT_NONE,
        Access::Read => CU_MEM_ACCESS_FLAGS_PROT_READ,
        Access::ReadWrite => CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    }
}

/// A device's ordinal, or `None` for the host.
fn visitor(location: CUmemLocation) -> Result<Option<usize>> {
    match location.type_ {
        CU_MEM_LOCATION_TYPE_DEVICE => Ok(Some(driver::device(location.id)?.ordinal)),
        CU_MEM_LOCATION_TYPE_HOST | CU_MEM_LOCATION_TYPE_HOST_NUMA => Ok(None),
        other => fail!(InvalidValue, "{other} is not a location"),
    }
}

/// A device and the pool's own, if it reaches that.
fn peers(home: Home, visitor: Option<usize>) -> Option<[&'static DeviceSlot; 2]> {
    let [guest, owner] = [visitor?, home.ordinal].map(|it| driver::device(it as i32).ok());
    Some([guest?, owner?])
        .filter(|[guest, owner]| home.kind == Kind::Device && guest.reaches(owner))
}

/// The access that a visitor has whatever is asked for, if there is only one that it can have.
fn fixed_access(home: Home, visitor: Option<usize>) -> Option<Access> {
    match home.kind {
        Kind::Device if peers(home, visitor).is_some() => None,
        Kind::Device if visitor != Some(home.ordinal) => Some(Access::None),
        Kind::Pinned(_) if visitor.is_some() => None,
        _ => Some(Access::ReadWrite),
    }
}

/// Checks a request for access to a pool, and opens the memory if that is needed.
pub(super) fn grant(home: Home, it: &CUmemAccessDesc) -> Result<(Option<usize>, Access)> {
    let (visitor, access) = (visitor(it.location)?, access_of(it.flags)?);
    match fixed_access(home, visitor).filter(|&fixed| fixed != access) {
        Some(Access::None) => {
            fail!(NotSupported, "access to a device's pool is not supported but for its peers")
        }
        Some(_) => fail!(InvalidDevice, "the place where a pool lies keeps full access to it"),
        None => {}
    }
    if let Some([guest, owner]) = peers(home, visitor).filter(|_| access != Access::None) {
        guest.connect(owner)?;
    }
    Ok((visitor, access))
}

fn reset_highest(gauge: &mut Gauge, value: &In<u8>) -> Result<()> {
    if value.list(8)? != [0; 8] {
        fail!(InvalidValue, "a high-water mark can only be set to 0");
    }
    gauge.highest = gauge.now;
    Ok(())
}

fn on_device(ordinal: CUdevice) -> Result<Home> {
    driver::device(ordinal).map(Home::of)
}

fn allocate(
    address: Out<CUdeviceptr>,
    bytes: usize,
    pool: &Arc<Pool>,
    stream: &Stream,
) -> Result<()> {
    if !stream.is_capturing() {
        CaptureMode::guard("allocating memory in a stream that is not capturing")?;
    }
    address.fill(|| submit::allocate(stream, pool, bytes))
}

entry_points! {
    fn cuMemAllocAsync | cuMemAllocAsync_ptsz(address: Out<CUdeviceptr>, bytes: usize, stream: Handle) {
        let stream = Stream::resolve(stream, DEFAULT)?;
        allocate(address, bytes, &Pool::current_at(Home::of(stream.context.device)), &stream)
    }

    fn cuMemAllocFromPoolAsync | cuMemAllocFromPoolAsync_ptsz(
        address: Out<CUdeviceptr>, bytes: usize, pool: Handle, stream: Handle,
    ) {
        allocate(address, bytes, &Pool::get(pool)?, &Stream::resolve(stream, DEFAULT)?)
    }

    fn cuMemFreeAsync | cuMemFreeAsync_ptsz(address: CUdeviceptr, stream: Handle) {
        submit::free(&Stream::resolve(stream, DEFAULT)?, address)
    }

    fn cuMemPoolCreate(pool: Out<Handle>, properties: In<CUmemPoolProps>) {
        pool.fill(|| create(properties.get()?))
    }

    fn cuMemPoolDestroy(pool: Handle) {
        Pool::get(pool)?.destroy()
    }

    fn cuMemPoolTrimTo(pool: Handle, keep: usize) {
        Pool::get(pool).map(|pool| pool.trim(keep))
    }

    fn cuMemPoolGetAttribute(pool: Handle, which: CUmemPool_attribute, value: Out<u64>) {
        let it = Pool::get(pool)?.settings(|it| it.clone());
        let flag = |flag: bool| value.cast().set(i32::from(flag));
        let bytes = match which {
            CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES => return flag(it.follow_events),
            CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC => return flag(it.opportunistic),
            CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES => return flag(it.add_dependencies),
            CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => it.release_threshold,
            CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT => it.reserved.now,
            CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH => it.reserved.highest,
            CU_MEMPOOL_ATTR_USED_MEM_CURRENT => it.used.now,
            CU_MEMPOOL_ATTR_USED_MEM_HIGH => it.used.highest,
            _ => fail!(InvalidValue, "{which} is not an attribute of a pool"),
        };
        value.set(bytes as u64)
    }

    fn cuMemPoolSetAttribute(pool: Handle, which: CUmemPool_attribute, value: In<u8>) {
        let flag = value.list(4)? != [0; 4];
        Pool::get(pool)?.settings(|it| {
            match which {
                CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES => it.follow_events = flag,
                CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC => it.opportunistic = flag,
                CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES => it.add_dependencies = flag,
                CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => {
                    it.release_threshold = usize::from_le_bytes(value.list(8)?.as_chunks().0[0])
                }
                CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH => reset_highest(&mut it.reserved, &value)?,
                CU_MEMPOOL_ATTR_USED_MEM_HIGH => reset_highest(&mut it.used, &value)?,
                _ => fail!(InvalidValue, "attribute {which} of a pool cannot be set"),
            }
            Ok(())
        })
    }

    fn cuMemPoolSetAccess(pool: Handle, list: In<CUmemAccessDesc>, count: usize) {
        let pool = Pool::get(pool)?;
        let checked = list.list(count)?.iter().map(|it| grant(pool.home, it));
        let checked = checked.collect::<Result<Vec<_>>>()?;
        pool.settings(|it| it.access.extend(checked));
        Ok(())
    }

    fn cuMemPoolGetAccess(flags: Out<CUmemAccess_flags>, pool: Handle, location: In<CUmemLocation>) {
        let (pool, visitor) = (Pool::get(pool)?, visitor(*location.get()?)?);
        let given = pool.settings(|it| it.access.get(&visitor).copied());
        flags.set(flags_of(fixed_access(pool.home, visitor).or(given).unwrap_or(Access::None)))
    }

    fn cuDeviceGetDefaultMemPool(pool: Out<Handle>, device: CUdevice) {
        pool.set(Pool::default_at(on_device(device)?).handle)
    }

    fn cuDeviceGetMemPool(pool: Out<Handle>, device: CUdevice) {
        pool.set(Pool::current_at(on_device(device)?).handle)
    }

    fn cuDeviceSetMemPool(device: CUdevice, pool: Handle) {
        Pool::get(pool)?.make_current(on_device(device)?)
    }

    fn cuMemGetDefaultMemPool(
        pool: Out<Handle>, location: In<CUmemLocation>, kind: CUmemAllocationType,
    ) {
        pool.set(Pool::default_at(home_at(*location.get()?, kind)?).handle)
    }

    fn cuMemGetMemPool(pool: Out<Handle>, location: In<CUmemLocation>, kind: CUmemAllocationType) {
        pool.set(Pool::current_at(home_at(*location.get()?, kind)?).handle)
    }

    fn cuMemSetMemPool(location: In<CUmemLocation>, kind: CUmemAllocationType, pool: Handle) {
        Pool::get(pool)?.make_current(home_at(*location.get()?, kind)?)
    }

    fn cuDeviceGetGraphMemAttribute(device: CUdevice, which: CUgraphMem_attribute, value: Out<usize>) {
        let it = Pool::for_graphs(on_device(device)?).settings(|it| it.clone());
        value.set(match which {
            CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT => it.used.now,
            CU_GRAPH_MEM_ATTR_USED_MEM_HIGH => it.used.highest,
            CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT => it.reserved.now,
            CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH => it.reserved.highest,
            _ => fail!(InvalidValue, "{which} is not an attribute of graph memory"),
        })
    }

    fn cuDeviceSetGraphMemAttribute(device: CUdevice, which: CUgraphMem_attribute, value: In<u8>) {
        Pool::for_graphs(on_device(device)?).settings(|it| match which {
            CU_GRAPH_MEM_ATTR_USED_MEM_HIGH => reset_highest(&mut it.used, &value),
            CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH => reset_highest(&mut it.reserved, &value),
            _ => fail!(InvalidValue, "attribute {which} of graph memory cannot be set"),
        })
    }

    fn cuDeviceGraphMemTrim(device: CUdevice) {
        on_device(device).map(|home| Pool::for_graphs(home).trim(0))
    }
}
