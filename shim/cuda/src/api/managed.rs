//! Advice about managed memory, prefetches and discards.

use super::batches::spread;
use super::mapped::no_flags;
use crate::entry::{In, Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::memory::{Managed, Scope, Site, Topic};
use anywarp_runtime::{Handle, Result, Stream, driver, fail};

const THE_HOST: CUdevice = -1;
const NO_DEVICE: CUdevice = -2;

fn site_of(place: CUdevice) -> Result<Site> {
    if place == THE_HOST {
        Ok(Site::Host)
    } else {
        Ok(Site::Device(driver::device(place)?.ordinal))
    }
}

fn site_at(location: CUmemLocation) -> Result<Site> {
    match location.type_ {
        CU_MEM_LOCATION_TYPE_DEVICE => site_of(location.id),
        CU_MEM_LOCATION_TYPE_HOST | CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT => Ok(Site::Host),
        CU_MEM_LOCATION_TYPE_HOST_NUMA => Ok(Site::Numa(location.id)),
        other => fail!(InvalidValue, "{other} is not a location"),
    }
}

/// `site` only has to be valid for advice that names one.
fn advise(range: Managed, advice: CUmem_advise, site: Result<Site>) -> Result<()> {
    let (topic, value) = match advice {
        CU_MEM_ADVISE_SET_READ_MOSTLY => (Topic::ReadMostly, Some(Site::Host)),
        CU_MEM_ADVISE_UNSET_READ_MOSTLY => (Topic::ReadMostly, None),
        CU_MEM_ADVISE_SET_PREFERRED_LOCATION => (Topic::Preferred, Some(site?)),
        CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION => (Topic::Preferred, None),
        CU_MEM_ADVISE_SET_ACCESSED_BY => (Topic::AccessedBy(site?), Some(Site::Host)),
        CU_MEM_ADVISE_UNSET_ACCESSED_BY => (Topic::AccessedBy(site?), None),
        _ => fail!(InvalidValue, "{advice} is not a kind of advice"),
    };
    range.advise(topic, value)
}

fn prefetch(stream: &Stream, address: CUdeviceptr, bytes: usize, site: Site) -> Result<()> {
    stream.prefetch(&Managed::around(address, bytes)?, site)
}

fn ranges(
    addresses: In<CUdeviceptr>,
    sizes: In<usize>,
    count: usize,
    flags: u64,
) -> Result<Vec<Managed>> {
    no_flags(flags)?;
    if count == 0 {
        fail!(InvalidValue, "the batch is empty");
    }
    let pairs = addresses.list(count)?.iter().zip(sizes.list(count)?);
    pairs.map(|(&address, &bytes)| Managed::around(address, bytes)).collect()
}

fn describe(
    range: &Managed,
    which: CUmem_range_attribute,
    data: Out<i32>,
    bytes: usize,
) -> Result<()> {
    let device = |site| match site {
        Some(Site::Device(ordinal)) => ordinal as CUdevice,
        Some(_) => THE_HOST,
        None => NO_DEVICE,
    };
    let location = |topic| match range.get(topic) {
        Some(Site::Device(ordinal)) => (CU_MEM_LOCATION_TYPE_DEVICE as i32, ordinal as i32),
        Some(Site::Host) => (CU_MEM_LOCATION_TYPE_HOST as i32, THE_HOST),
        Some(Site::Numa(node)) => (CU_MEM_LOCATION_TYPE_HOST_NUMA as i32, node),
        None => (CU_MEM_LOCATION_TYPE_INVALID as i32, NO_DEVICE),
    };
    let is_list = which == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY;
    if bytes != 4 && !(is_list && bytes != 0 && bytes.is_multiple_of(4)) {
        fail!(InvalidValue, "{bytes} bytes are not the size of range attribute {which}");
    }
    data.cast().set(match which {
        CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY => range.get(Topic::ReadMostly).is_some().into(),
        CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION => device(range.get(Topic::Preferred)),
        CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION => device(range.get(Topic::Prefetched)),
        CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE => location(Topic::Preferred).0,
        CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID => location(Topic::Preferred).1,
        CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE => location(Topic::Prefetched).0,
        CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID => location(Topic::Prefetched).1,
        CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY => {
            let sites = (0..driver::get()?.devices.len()).map(Site::Device).chain([Site::Host]);
            let advised = sites.filter(|&site| range.get(Topic::AccessedBy(site)).is_some());
            return data
                .set_all(bytes / 4, advised.map(Some).chain(std::iter::repeat(None)).map(device));
        }
        _ => fail!(InvalidValue, "{which} is not a range attribute"),
    })
}

entry_points! {
    fn cuMemAdvise(address: CUdeviceptr, bytes: usize, advice: CUmem_advise, place: CUdevice) {
        advise(Managed::around(address, bytes)?, advice, site_of(place))
    }

    fn cuMemAdvise_v2(
        address: CUdeviceptr, bytes: usize, advice: CUmem_advise, place: CUmemLocation,
    ) {
        advise(Managed::around(address, bytes)?, advice, site_at(place))
    }

    fn cuMemPrefetchAsync | cuMemPrefetchAsync_ptsz(
        address: CUdeviceptr, bytes: usize, place: CUdevice, stream: Handle,
    ) {
        prefetch(&Stream::resolve(stream, DEFAULT)?, address, bytes, site_of(place)?)
    }

    fn cuMemPrefetchAsync_v2 | cuMemPrefetchAsync_v2_ptsz(
        address: CUdeviceptr, bytes: usize, place: CUmemLocation, flags: u32, stream: Handle,
    ) {
        let stream = Stream::resolve(stream, DEFAULT)?;
        check_flags(flags, 0)?;
        prefetch(&stream, address, bytes, site_at(place)?)
    }

    // Discarded memory may hold anything, so it may keep what it holds.
    fn cuMemPrefetchBatchAsync | cuMemPrefetchBatchAsync_ptsz
        | cuMemDiscardAndPrefetchBatchAsync | cuMemDiscardAndPrefetchBatchAsync_ptsz(
        addresses: In<CUdeviceptr>, sizes: In<usize>, count: usize, places: In<CUmemLocation>,
        firsts: In<usize>, kinds: usize, flags: u64, stream: Handle,
    ) {
        let stream = Stream::resolve(stream, DEFAULT)?;
        let sites = places.list(kinds)?.iter().copied().map(site_at).collect::<Result<Vec<_>>>()?;
        let sites = spread(&sites, firsts.list(kinds)?, count)?;
        let ranges = ranges(addresses, sizes, count, flags)?;
        ranges.iter().zip(sites).try_for_each(|(range, &site)| stream.prefetch(range, site))
    }

    fn cuMemDiscardBatchAsync | cuMemDiscardBatchAsync_ptsz(
        addresses: In<CUdeviceptr>, sizes: In<usize>, count: usize, flags: u64, stream: Handle,
    ) {
        Stream::resolve(stream, DEFAULT)?;
        ranges(addresses, sizes, count, flags).map(drop)
    }

    fn cuStreamAttachMemAsync | cuStreamAttachMemAsync_ptsz(
        stream: Handle, address: CUdeviceptr, bytes: usize, flags: u32,
    ) {
        let stream = Stream::resolve(stream, DEFAULT)?;
        check_flags(flags, CU_MEM_ATTACH_GLOBAL | CU_MEM_ATTACH_HOST | CU_MEM_ATTACH_SINGLE)?;
        let scope = match flags {
            CU_MEM_ATTACH_HOST => Scope::Host,
            CU_MEM_ATTACH_SINGLE => Scope::Queue,
            _ => Scope::Global,
        };
        stream.attach(&Managed::around(address, bytes)?, scope)
    }

    fn cuMemRangeGetAttribute(
        data: Out<i32>, size: usize, which: CUmem_range_attribute, address: CUdeviceptr, bytes: usize,
    ) {
        describe(&Managed::around(address, bytes)?, which, data, size)
    }

    fn cuMemRangeGetAttributes(
        data: In<Out<i32>>, sizes: In<usize>, which: In<CUmem_range_attribute>, count: usize,
        address: CUdeviceptr, bytes: usize,
    ) {
        let range = Managed::around(address, bytes)?;
        let mut asked = data.list(count)?.iter().zip(sizes.list(count)?).zip(which.list(count)?);
        asked.try_for_each(|((data, &size), &which)| describe(&range, which, data.cast(), size))
    }
}
