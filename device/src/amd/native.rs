//! HIP's memory, streams and events, as the code for all GPUs wants them.

use super::hip::*;
use super::{Gpu, coarse, faults, managed};
use crate::gpu;
use crate::gpu::native::{Callback, NativeEvent, NativeStream, Origin, Route, Rows, own};
use crate::{Advice, Error, MemoryKind, Monitor, Outside, Properties, Result};
use anywarp_interop::Site;
use std::ffi::c_void;
use std::fmt::Arguments;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The pitch beyond which HIP's two-dimensional copies are not to be trusted.
const MAX_PITCH: usize = i32::MAX as usize;

pub struct Stream {
    pub gpu: &'static Gpu,
    pub handle: Handle<ihipStream_t>,
    /// Whether a host function has been queued since the last kernel.
    has_called: AtomicBool,
}

struct Event {
    gpu: &'static Gpu,
    handle: Handle<ihipEvent_t>,
}

impl gpu::Gpu for Gpu {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn notify(&self, line: Arguments) {
        (self.notify)(line);
    }

    fn free_bytes(&self) -> u64 {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the call writes two numbers.
        self.mention(unsafe { hip!(self, hipMemGetInfo(&mut free, &mut total)) });
        free as u64
    }

    fn reaches(&self, other: &dyn gpu::Gpu) -> bool {
        let (mut can, other) = (0, own::<Self>(other).index);
        // SAFETY: the call writes one number.
        unsafe { hip!(self, hipDeviceCanAccessPeer(&mut can, self.index, other)) }.is_ok()
            && can != 0
    }

    fn connect(&self, other: &dyn gpu::Gpu) -> Result<()> {
        let current = self.enter()?;
        // SAFETY: the calls take only numbers. The error is ours, so it is cleared.
        unsafe {
            match current.api.hipDeviceEnablePeerAccess(own::<Self>(other).index, 0) {
                status if status == hipErrorPeerAccessAlreadyEnabled => {
                    _ = current.api.hipGetLastError()
                }
                status => current.api.check("hipDeviceEnablePeerAccess", status)?,
            }
        }
        Ok(())
    }

    fn advise(&self, address: u64, bytes: usize, advice: Advice) -> Result<()> {
        managed::advise(address, bytes, advice)
    }

    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<u64> {
        managed::note_use(self)?;
        let flags = hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent;
        let mut start = null_mut();
        // SAFETY: the calls write one pointer.
        unsafe {
            match kind {
                MemoryKind::Device => hip!(self, hipMalloc(&mut start, bytes)),
                MemoryKind::Host => hip!(self, hipHostMalloc(&mut start, bytes, flags)),
                MemoryKind::Managed => return managed::allocate(self, bytes),
            }
        }?;
        if kind == MemoryKind::Device {
            coarse::add(start as u64, bytes, false);
        }
        Ok(start as u64)
    }

    fn export(&self, start: u64, bytes: usize) -> Result<crate::Exported> {
        super::sharing::export(self, start, bytes)
    }

    fn register(&self, start: u64, bytes: usize) -> Result<u64> {
        managed::note_use(self)?;
        let (start, mut address) = (start as *mut c_void, null_mut());
        let flags = hipHostRegisterPortable | hipHostRegisterMapped;
        // SAFETY: the kernel driver checks the range, and the second call writes one pointer.
        unsafe {
            hip!(self, hipHostRegister(start, bytes, flags))?;
            hip!(self, hipHostGetDevicePointer(&mut address, start, 0))
                .inspect_err(|_| self.mention(hip!(self, hipHostUnregister(start))))?;
        }
        Ok(address as u64)
    }

    /// HIP waits for the GPU here.
    unsafe fn release(&self, start: u64, bytes: usize, origin: Origin) -> Result<()> {
        if matches!(origin, Origin::Allocated(MemoryKind::Device | MemoryKind::Managed)) {
            coarse::remove(start, bytes);
        }
        let start = start as *mut c_void;
        // SAFETY: the caller's promise.
        unsafe {
            match origin {
                Origin::Allocated(MemoryKind::Device) => hip!(self, hipFree(start)),
                Origin::Allocated(MemoryKind::Host) => hip!(self, hipHostFree(start)),
                Origin::Allocated(MemoryKind::Managed) => {
                    managed::forget(start as u64);
                    hip!(self, hipFree(start))
                }
                Origin::Registered => hip!(self, hipHostUnregister(start)),
            }
        }
    }

    fn new_stream(&'static self) -> Result<&'static dyn NativeStream> {
        managed::note_use(self)?;
        let mut handle = null_mut();
        // SAFETY: the call writes one pointer.
        unsafe { hip!(self, hipStreamCreateWithFlags(&mut handle, hipStreamNonBlocking)) }?;
        Ok(Stream::leaked(self, handle))
    }

    fn new_stream_apart(&'static self) -> Result<&'static dyn NativeStream> {
        managed::note_use(self)?;
        match self.own_hardware_queue() {
            Ok(handle) => Ok(Stream::leaked(self, handle)),
            Err(_) => self.new_stream(),
        }
    }

    /// They need a PCIe feature that not every machine has.
    fn has_host_atomics(&self) -> bool {
        false
    }

    unsafe fn raise(&'static self, flag: u64) -> Result<()> {
        let mut urgent = self.urgent.lock();
        let mut stream = urgent.as_ref().map_or(null_mut(), |stream| stream.0);
        // SAFETY: the caller vouches for the flag.
        unsafe {
            if stream.is_null() {
                stream = self.own_hardware_queue()?;
                *urgent = Some(Handle(stream));
            }
            hip!(self, hipMemsetD32Async(flag as _, 1, 1, stream))?;
            hip!(self, hipStreamSynchronize(stream))
        }
    }
}

impl Gpu {
    /// A mask belongs to a hardware queue, so a stream with one shares its queue with no other.
    fn own_hardware_queue(&self) -> Result<*mut ihipStream_t> {
        let (mut stream, words) = (null_mut(), self.properties.multiprocessors.div_ceil(32));
        let all_units = vec![u32::MAX; words as usize];
        // SAFETY: the call reads so many words, and writes one pointer.
        unsafe {
            hip!(self, hipExtStreamCreateWithCUMask(&mut stream, words, all_units.as_ptr()))
        }?;
        Ok(stream)
    }
}

impl Stream {
    fn leaked(gpu: &'static Gpu, handle: *mut ihipStream_t) -> &'static Self {
        Box::leak(Box::new(Self { gpu, handle: Handle(handle), has_called: false.into() }))
    }

    /// Brings managed memory over for the kernel that is queued next.
    pub fn gather(&self) -> Result<()> {
        if !managed::any_moves() {
            return Ok(());
        }
        // A host function that has yet to run may take some back.
        let (gpu, is_early) = (self.gpu, self.has_called.load(Relaxed) && !self.has_run()?);
        managed::gather(gpu);
        if is_early {
            self.call_owned(Arc::new(move || managed::gather(gpu)))?;
        }
        self.has_called.store(false, Relaxed);
        Ok(())
    }

    fn call_owned(&self, function: Callback) -> Result<()> {
        unsafe extern "C" fn run(function: *mut c_void) {
            // SAFETY: HIP calls this at most once.
            let function = unsafe { Box::from_raw(function.cast::<Callback>()) };
            if faults::check().is_ok() {
                function();
            }
        }
        self.has_called.store(true, Relaxed);
        let address = Box::into_raw(Box::new(function)).cast();
        // SAFETY: `run` gets what it expects.
        unsafe { hip!(self.gpu, hipLaunchHostFunc(self.handle.0, Some(run), address)) }
    }
}

impl NativeStream for Stream {
    fn has_run(&self) -> Result<bool> {
        let current = self.gpu.enter()?;
        // SAFETY: streams are never destroyed.
        current.api.ready("hipStreamQuery", unsafe { current.api.hipStreamQuery(self.handle.0) })
    }

    fn finish(&self) -> Result<()> {
        if faults::would_hang()
            && let Ok(end) = self.record()
        {
            gpu::event::poll(|| end.has_happened() != Ok(false));
        }
        // SAFETY: streams are never destroyed.
        match unsafe { hip!(self.gpu, hipStreamSynchronize(self.handle.0)) } {
            // Nothing is left to wait for, and the monitor has the fault.
            Err(Error::Lost(_)) => Ok(()),
            outcome => outcome,
        }
    }

    fn record(&self) -> Result<Arc<dyn NativeEvent>> {
        let (gpu, mut handle) = (self.gpu, null_mut());
        // SAFETY: the first call writes one pointer, and streams are never destroyed.
        unsafe {
            hip!(gpu, hipEventCreateWithFlags(&mut handle, hipEventDefault))?;
            let event = Arc::new(Event { gpu, handle: Handle(handle) });
            hip!(gpu, hipEventRecord(handle, self.handle.0))?;
            Ok(event)
        }
    }

    fn wait_for(&self, event: &Arc<dyn NativeEvent>) -> Result<()> {
        let event = own::<Event>(&**event).handle.0;
        // SAFETY: the event is alive, and HIP keeps what it needs of it.
        unsafe { hip!(self.gpu, hipStreamWaitEvent(self.handle.0, event, 0)) }
    }

    unsafe fn call(&self, function: &Callback) -> Result<()> {
        // After a fault the stream counts as done, though HIP may yet call this.
        self.call_owned(function.clone())
    }

    unsafe fn copy(&self, rows: Rows, route: Route) -> Result<()> {
        let Rows { to_pitch, from_pitch, width, count, .. } = rows;
        let (gpu, stream, kind) = (self.gpu, self.handle.0, hipMemcpyDefault);
        // HIP has only linear copies between GPUs.
        let by_row = count == 1 || route == Route::Peer || to_pitch.max(from_pitch) >= MAX_PITCH;
        // SAFETY: the caller vouches for both sides.
        unsafe {
            if by_row {
                return rows.starts().try_for_each(|(to, from)| {
                    hip!(gpu, hipMemcpyAsync(to as _, from as _, width, kind, stream))
                });
            }
            let (to, from) = (rows.to as _, rows.from as _);
            hip!(gpu, hipMemcpy2DAsync(to, to_pitch, from, from_pitch, width, count, kind, stream))
        }
    }

    unsafe fn fill(&self, start: u64, element: &[u8], count: usize) -> Result<()> {
        let (gpu, stream, start) = (self.gpu, self.handle.0, start as *mut c_void);
        let value = element.iter().rfold(0, |value, &byte| value << 8 | i32::from(byte));
        // SAFETY: the caller vouches for the memory.
        unsafe {
            match element.len() {
                1 => hip!(gpu, hipMemsetD8Async(start, value as u8, count, stream)),
                2 => hip!(gpu, hipMemsetD16Async(start, value as u16, count, stream)),
                _ => hip!(gpu, hipMemsetD32Async(start, value, count, stream)),
            }
        }
    }

    unsafe fn prefetch(&self, address: u64, bytes: usize, to_host: bool) -> Result<()> {
        let to = (!to_host).then_some(self.gpu);
        match managed::any_moves() {
            true => self.call_owned(Arc::new(move || managed::prefetch(address, bytes, to))),
            false => Ok(()),
        }
    }

    fn run_outside(&'static self, work: &Arc<Outside>, _: &Arc<Monitor>) -> Result<()> {
        self.gather()?;
        let _current = self.gpu.enter()?;
        Ok((work.run)(Site::alone(self.handle.0.addr()))?)
    }
}

impl NativeEvent for Event {
    fn has_happened(&self) -> Result<bool> {
        let current = self.gpu.enter()?;
        // SAFETY: the event is alive.
        current.api.ready("hipEventQuery", unsafe { current.api.hipEventQuery(self.handle.0) })
    }

    fn milliseconds_until(&self, end: &dyn NativeEvent) -> Result<f32> {
        let (mut milliseconds, end) = (0.0, own::<Self>(end).handle.0);
        // SAFETY: both events are alive, and the call writes one number.
        unsafe { hip!(self.gpu, hipEventElapsedTime(&mut milliseconds, self.handle.0, end)) }?;
        Ok(milliseconds)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: HIP keeps what streams still wait for.
        self.gpu.mention(unsafe { hip!(self.gpu, hipEventDestroy(self.handle.0)) });
    }
}
