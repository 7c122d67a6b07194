//! Which addresses each GPU may touch. A GPU's addresses are the process's own.

use crate::{
    Errno,
    abi::{ALLOC_COHERENT, ALLOC_PUBLIC, ALLOC_USER_POINTER, ALLOC_VRAM, AllocMemory},
    buffers::{self, Buffer},
    fail,
    machine::{Gpu, MACHINE, VRAM_BYTES},
    svm,
    visits::{self, Backing},
};
use anywarp_gpusim_emulator::Memory;
use parking_lot::{Mutex, RwLock};
use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    ops::Range,
    os::{
        fd::{AsRawFd, IntoRawFd},
        unix::fs::FileExt,
    },
};

/// An allocation's handle is its address.
static ALLOCATIONS: RwLock<BTreeMap<u64, Allocation>> = RwLock::new(BTreeMap::new());

/// The host memory that was registered, by GPU and start, with its end. No two overlap.
static REGISTERED: RwLock<BTreeMap<(u32, u64), u64>> = RwLock::new(BTreeMap::new());

/// Memory that the host cannot address is open only while a kernel that has touched it may run.
static EXPOSED: Mutex<Exposed> =
    Mutex::new(Exposed { begun: 0, dispatches: 0, ranges: Vec::new(), touched: BTreeSet::new() });

/// Larger allocations stay open, since closing them would take longer than many kernels.
const RECLOSED_BYTES: u64 = 4 << 20;

struct Exposed {
    begun: u64,
    /// Those that are running.
    dispatches: usize,
    ranges: Vec<Range<u64>>,
    /// The start of each allocation that a running dispatch has touched, with that dispatch.
    touched: BTreeSet<(u64, u64)>,
}

struct Allocation {
    size: u64,
    flags: u32,
    owner: u32,
    /// Whether it is only a view of a [`Buffer`].
    is_view: bool,
    /// A bit for each GPU.
    mapped_to: u64,
    /// What holds its bytes since it was exported.
    exported: Option<Buffer>,
}

impl Allocation {
    fn is_device_only(&self) -> bool {
        self.flags & (ALLOC_VRAM | ALLOC_PUBLIC) == ALLOC_VRAM
    }
}

pub fn allocate(request: &mut AllocMemory) -> Result<(), Errno> {
    let gpu = MACHINE.gpu(request.gpu_id)?;
    let AllocMemory { address, size, flags, .. } = *request;
    if flags & ALLOC_USER_POINTER != 0 && request.mmap_offset != address {
        fail("host memory at a second address is not simulated");
    }
    if flags & ALLOC_VRAM != 0 && size > available(gpu) {
        return Err(libc::ENOMEM);
    }
    if address == 0 {
        return buffers::create(gpu, size).map(|buffer| request.handle = buffer.keep(true));
    }
    let allocation =
        Allocation { size, flags, owner: gpu.index, is_view: false, mapped_to: 0, exported: None };
    ALLOCATIONS.write().insert(address, allocation);
    request.handle = address;
    // The device nodes are `/dev/zero`, of which every mapping is fresh memory.
    request.mmap_offset = 0;
    Ok(())
}

pub fn free(handle: u64) -> Result<(), Errno> {
    if buffers::free(handle) {
        return Ok(());
    }
    EXPOSED.lock().ranges.retain(|range| range.start != handle);
    ALLOCATIONS.write().remove(&handle).map(drop).ok_or(libc::EINVAL)
}

pub fn available(gpu: &Gpu) -> u64 {
    let allocations = ALLOCATIONS.read();
    let own = allocations.values().filter(|a| a.owner == gpu.index && a.flags & ALLOC_VRAM != 0);
    let bytes: u64 = own.filter(|it| !it.is_view).map(|it| it.size).sum();
    VRAM_BYTES.saturating_sub(bytes + buffers::bytes_on(gpu))
}

pub fn map(handle: u64, gpu: &Gpu) -> Result<(), Errno> {
    let mut allocations = ALLOCATIONS.write();
    let allocation = allocations.get_mut(&handle).ok_or(libc::EINVAL)?;
    let is_far = allocation.flags & ALLOC_VRAM != 0 && allocation.owner != gpu.index;
    if is_far && !MACHINE.gpus[allocation.owner as usize].has_large_bar() {
        return Err(libc::EINVAL);
    }
    // The runtime leaves closed what only the GPU needs.
    if !allocation.is_device_only() && allocation.flags & ALLOC_USER_POINTER == 0 {
        protect(&(handle..handle + allocation.size), READ_AND_WRITE);
    }
    allocation.mapped_to |= 1 << gpu.index;
    Ok(())
}

pub fn unmap(handle: u64, gpu: &Gpu) -> Result<(), Errno> {
    ALLOCATIONS.write().get_mut(&handle).ok_or(libc::EINVAL)?.mapped_to &= !(1 << gpu.index);
    Ok(())
}

/// Replaces addresses that the runtime has reserved, and leaves them closed to the host.
fn overlay(range: &Range<u64>, flags: i32, file: i32) -> Result<(), Errno> {
    let (start, bytes) = (range.start as *mut _, (range.end - range.start) as usize);
    // SAFETY: the addresses hold nothing else.
    match unsafe { libc::mmap(start, bytes, libc::PROT_NONE, flags | libc::MAP_FIXED, file, 0) } {
        libc::MAP_FAILED => Err(libc::ENOMEM),
        _ => Ok(()),
    }
}

/// Moves an allocation to a buffer, once no dispatch that has touched it is running.
pub fn export(start: u64) -> Result<i32, Errno> {
    loop {
        let exposed = EXPOSED.lock();
        let mut allocations = ALLOCATIONS.write();
        let it = allocations.get_mut(&start).filter(|it| !it.is_view).ok_or(libc::EINVAL)?;
        if let Some(buffer) = &it.exported {
            return buffer.file.try_clone().map(IntoRawFd::into_raw_fd).or(Err(libc::EMFILE));
        }
        if exposed.touched.range((start, 0)..=(start, !0)).next().is_some() {
            drop((exposed, allocations));
            std::thread::sleep(std::time::Duration::from_millis(1));
            continue;
        }
        let (range, owner) = (start..start + it.size, &MACHINE.gpus[it.owner as usize]);
        let buffer = buffers::create(owner, it.size)?;
        protect(&range, READ_AND_WRITE);
        // SAFETY: the allocation is open, and no kernel can reach it while the locks are held.
        let bytes = unsafe { std::slice::from_raw_parts(start as *const u8, it.size as usize) };
        buffer.file.write_all_at(bytes, 0).or(Err(libc::ENOMEM))?;
        overlay(&range, libc::MAP_SHARED, buffer.file.as_raw_fd())?;
        if !it.is_device_only() || exposed.ranges.contains(&range) {
            protect(&range, READ_AND_WRITE);
        }
        it.exported = Some(buffer);
    }
}

pub fn add_view(buffer: &Buffer, range: Range<u64>) -> Result<(), Errno> {
    overlay(&range, libc::MAP_SHARED, buffer.file.as_raw_fd())?;
    let (size, flags, owner) = (range.end - range.start, ALLOC_VRAM, buffer.owner.index);
    let view = Allocation { size, flags, owner, is_view: true, mapped_to: 0, exported: None };
    ALLOCATIONS.write().insert(range.start, view);
    Ok(())
}

pub fn map_buffer(buffer: &Buffer, range: Range<u64>, gpu: &Gpu) -> Result<(), Errno> {
    if !ALLOCATIONS.read().contains_key(&range.start) {
        add_view(buffer, range.clone())?;
    }
    map(range.start, gpu)
}

pub fn unmap_buffer(start: u64, gpu: &Gpu) -> Result<(), Errno> {
    unmap(start, gpu)?;
    let unused = ALLOCATIONS.read().get(&start).filter(|it| it.mapped_to == 0).map(|it| it.size);
    let Some(size) = unused else { return Ok(()) };
    free(start)?;
    overlay(
        &(start..start + size),
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
        -1,
    )
}

/// Grants or withdraws a GPU's access to a range of ordinary host memory.
pub fn register(range: Range<u64>, gpu: &Gpu, accessible: bool) {
    let mut registered = REGISTERED.write();
    let key = |address| (gpu.index, address);
    let earlier = registered.range(key(0)..key(range.end)).rev();
    let overlapping: Vec<_> =
        earlier.map(|(key, end)| key.1..*end).take_while(|old| old.end > range.start).collect();
    for old in overlapping {
        registered.remove(&key(old.start));
        let rests = [old.start..range.start, range.end..old.end];
        registered.extend(rests.iter().filter(|r| !r.is_empty()).map(|r| (key(r.start), r.end)));
    }
    if accessible {
        registered.insert(key(range.start), range.end);
    }
}

const READ_AND_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

fn protect(allocation: &Range<u64>, protection: i32) {
    let length = (allocation.end - allocation.start) as usize;
    // SAFETY: the runtime reserved these addresses for the allocation.
    if unsafe { libc::mprotect(allocation.start as *mut _, length, protection) } != 0 {
        fail(format!("cannot protect {allocation:x?}: {}", io::Error::last_os_error()));
    }
}

/// A GPU's view of memory during one dispatch.
pub struct View {
    gpu: &'static Gpu,
    dispatch: u64,
}

impl View {
    pub fn of(gpu: &'static Gpu) -> Self {
        let mut exposed = EXPOSED.lock();
        exposed.dispatches += 1;
        exposed.begun += 1;
        Self { gpu, dispatch: exposed.begun }
    }

    fn backing(&self, address: u64) -> Option<Backing> {
        let (mut exposed, index) = (EXPOSED.lock(), self.gpu.index);
        if let Some((&start, allocation)) = ALLOCATIONS.read().range(..=address).next_back()
            && address - start < allocation.size
        {
            let range = start..start + allocation.size;
            exposed.touched.insert((start, self.dispatch));
            if allocation.is_device_only() && !exposed.ranges.contains(&range) {
                protect(&range, READ_AND_WRITE);
                exposed.ranges.push(range.clone());
            }
            let owner = (allocation.flags & ALLOC_VRAM != 0).then_some(allocation.owner);
            let is_coherent = allocation.flags & ALLOC_COHERENT != 0;
            let backing = Backing { range, owner, is_coherent };
            return (allocation.mapped_to & (1 << index) != 0).then_some(backing);
        }
        svm::reach(address, self.gpu).or_else(|| {
            let registered = REGISTERED.read();
            let (key, &end) = registered.range((index, 0)..=(index, address)).next_back()?;
            let backing = Backing { range: key.1..end, owner: None, is_coherent: true };
            (address < end && is_resident(address)).then_some(backing)
        })
    }
}

impl Drop for View {
    fn drop(&mut self) {
        let mut exposed = EXPOSED.lock();
        exposed.dispatches -= 1;
        exposed.touched.retain(|&(_, dispatch)| dispatch != self.dispatch);
        if exposed.dispatches == 0 {
            let small =
                exposed.ranges.extract_if(.., |range| range.end - range.start <= RECLOSED_BYTES);
            small.for_each(|range| protect(&range, libc::PROT_NONE));
            svm::rest();
        }
    }
}

impl Memory for View {
    fn mapping(&self, address: u64) -> Option<Range<u64>> {
        let backing = self.backing(address)?;
        visits::note(self.dispatch, self.gpu.index, &backing);
        Some(backing.range)
    }

    fn is_across_pcie(&self, address: u64) -> bool {
        self.backing(address).is_some_and(|it| it.is_coherent && it.owner != Some(self.gpu.index))
    }
}

/// A registration ends when the program unmaps the memory, of which nobody tells us.
fn is_resident(address: u64) -> bool {
    // SAFETY: an asynchronous `msync` only checks that the page is mapped.
    unsafe { libc::msync((address & !4095) as *mut _, 1, libc::MS_ASYNC) == 0 }
}
