//! An in-order OpenCL queue, and the thread that runs its host functions.

use super::Gpu;
use super::opencl::*;
use super::point::Point;
use super::program::{Program, Source, Value};
use crate::gpu::memory::Allocation;
use crate::gpu::native::{Callback, NativeEvent, NativeStream, Route, Rows, own};
use crate::gpu::{event, halt};
use crate::{Error, Monitor, Outside, Result, cpu, outside};
use anywarp_interop::Site;
use parking_lot::Mutex;
use std::ffi::c_void;
use std::ptr::null;
use std::sync::{Arc, mpsc};

/// OpenCL has no copy of rows in shared memory. Beyond this many, a kernel beats one copy for each.
const FEW_ROWS: usize = 16;

/// What a work-item of `rows.cl` copies.
const CHUNK_BYTES: usize = 16;

pub struct Stream {
    pub gpu: &'static Gpu,
    queue: Handle<c_void>,
    /// The end of the latest command.
    last: Mutex<Option<Arc<Point>>>,
    calls: Mutex<Option<mpsc::Sender<Call>>>,
    /// Where the argument blocks go that kernels take by address, and its size.
    pub arguments: Mutex<Option<(Allocation, usize)>>,
}

struct Call {
    after: Option<Arc<Point>>,
    function: Callback,
    /// A user event, which the queue waits for.
    done: Arc<Point>,
}

impl Stream {
    pub fn new(gpu: &'static Gpu) -> Result<&'static Self> {
        let (context, device) = (gpu.driver.context.0, gpu.device.0);
        let settings = [CL_QUEUE_PROPERTIES.into(), CL_QUEUE_PROFILING_ENABLE, 0];
        // SAFETY: the list of settings ends in zero.
        let queue = Handle(unsafe {
            create!(
                gpu.driver.platform,
                clCreateCommandQueueWithProperties(context, device, settings.as_ptr())
            )
        }?);
        let (last, calls, arguments) = Default::default();
        Ok(Box::leak(Box::new(Self { gpu, queue, last, calls, arguments })))
    }

    /// Has `enqueue` add one command, and starts it.
    ///
    /// # Safety
    /// If it succeeds, `enqueue` has stored the command's event in its second argument.
    pub unsafe fn add(
        &self,
        enqueue: impl FnOnce(cl_command_queue, *mut cl_event) -> Result<()>,
    ) -> Result<Arc<Point>> {
        let (platform, mut event) = (self.gpu.driver.platform, std::ptr::null_mut());
        let mut last = self.last.lock();
        enqueue(self.queue.0, &mut event)?;
        // SAFETY: the caller's promise, and queues are never released.
        unsafe {
            let end = last.insert(Arc::new(Point::new(platform, event))).clone();
            cl!(platform, clFlush(self.queue.0)).map(|()| end)
        }
    }

    /// The end of all that is queued, if anything ever was.
    pub fn end(&self) -> Option<Arc<Point>> {
        self.last.lock().clone()
    }

    /// Runs `function` on this stream's thread, after what is queued and before what follows.
    pub fn call_back(&self, function: Callback) -> Result<()> {
        let (gpu, platform) = (self.gpu, self.gpu.driver.platform);
        let mut calls = self.calls.lock();
        let sender = match &*calls {
            Some(sender) => sender,
            None => {
                let (sender, receiver) = mpsc::channel::<Call>();
                cpu::spawn("anywarp-calls", move || receiver.iter().for_each(|it| it.run(gpu)))
                    .map_err(|error| {
                        Error::OutOfMemory(format!("cannot start a thread for a queue: {error}"))
                    })?;
                calls.insert(sender)
            }
        };
        // SAFETY: the event is new.
        let done = Arc::new(unsafe {
            Point::new(platform, create!(platform, clCreateUserEvent(gpu.driver.context.0))?)
        });
        let after = self.end();
        self.wait_for(&*done)?;
        sender.send(Call { after, function, done }).expect("the thread never ends");
        Ok(())
    }

    /// # Safety
    /// Both sides stay valid until the copy has run.
    pub unsafe fn copy_row(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        let (usm, to, from) = (&self.gpu.driver.usm, to as _, from as _);
        // SAFETY: the caller vouches for both sides.
        unsafe {
            self.add(|queue, end| {
                cl!(usm, clEnqueueMemcpyINTEL(queue, CL_FALSE, to, from, bytes, 0, null(), end))
            })
        }
        .map(drop)
    }
}

impl Call {
    fn run(self, gpu: &Gpu) {
        // A call runs even after the device has failed, but not once the process is exiting.
        let mut state = Ok(true);
        event::poll(|| {
            state = self.after.as_ref().map_or(Ok(true), |after| after.has_happened());
            state != Ok(false)
        });
        if state != Err(Error::Exiting) {
            (self.function)();
            cpu::reset_float_mode();
        }
        drop(self.function);
        let done = self.done.handle.0;
        // SAFETY: the event is a user event, and only this ends it.
        gpu.mention(unsafe { cl!(gpu.driver.platform, clSetUserEventStatus(done, CL_COMPLETE)) });
    }
}

impl NativeStream for Stream {
    fn has_run(&self) -> Result<bool> {
        self.end().map_or(Ok(true), |end| end.has_happened())
    }

    fn finish(&self) -> Result<()> {
        self.end().map_or(Ok(()), |end| end.wait())
    }

    fn record(&self) -> Result<Arc<dyn NativeEvent>> {
        let platform = self.gpu.driver.platform;
        // SAFETY: the call writes the event.
        Ok(unsafe {
            self.add(|queue, end| cl!(platform, clEnqueueMarkerWithWaitList(queue, 0, null(), end)))
        }?)
    }

    fn wait_for(&self, event: &dyn NativeEvent) -> Result<()> {
        let (platform, event) = (self.gpu.driver.platform, &own::<Point>(event).handle.0);
        // SAFETY: the event is alive, and all devices share its context.
        unsafe {
            self.add(|queue, end| cl!(platform, clEnqueueBarrierWithWaitList(queue, 1, event, end)))
        }
        .map(drop)
    }

    unsafe fn call(&self, function: &Callback) -> Result<()> {
        self.call_back(function.clone())
    }

    unsafe fn copy(&self, rows: Rows, route: Route) -> Result<()> {
        let Rows { to, to_pitch, from, from_pitch, width, count } = rows;
        if count <= FEW_ROWS || route != Route::Local {
            // SAFETY: the caller vouches for both sides.
            return rows
                .starts()
                .try_for_each(|(to, from)| unsafe { self.copy_row(to, from, width) });
        }
        let mut copier = self.gpu.row_copier.lock();
        let program = match &mut *copier {
            Some(program) => program,
            None => match Program::build(self.gpu, Source::C(include_str!("rows.cl"))) {
                Err(Error::Failed(cause)) => {
                    return Err(Error::Failed(format!("the kernel that copies rows: {cause}")));
                }
                outcome => copier.insert(outcome?),
            },
        };
        let numbers = [to, to_pitch as u64, from, from_pitch as u64, width as u64];
        let numbers = numbers.map(u64::to_le_bytes);
        let values = numbers.iter().map(|number| Value::Bytes(number));
        // A width with small factors lets the driver choose good work-groups.
        let size = [width.div_ceil(CHUNK_BYTES).next_multiple_of(16), count, 1];
        // SAFETY: those are the kernel's parameters, and the caller vouches for both sides.
        unsafe { program.launch(self, values, size, None) }
    }

    unsafe fn fill(&self, start: u64, element: &[u8], count: usize) -> Result<()> {
        let (usm, start) = (&self.gpu.driver.usm, start as _);
        let (value, size, bytes) = (element.as_ptr().cast(), element.len(), element.len() * count);
        if count == 0 {
            return Ok(());
        }
        // SAFETY: the driver copies the element, and the caller vouches for the memory.
        unsafe {
            self.add(|queue, end| {
                cl!(usm, clEnqueueMemFillINTEL(queue, start, value, size, bytes, 0, null(), end))
            })
        }
        .map(drop)
    }

    /// oneMKL does not keep the order of an OpenCL queue that it is given, and some of its calls read
    /// their arguments at once. So such work is a host function, and its submitter never waits.
    fn run_outside(&'static self, work: &Arc<Outside>, monitor: &Arc<Monitor>) -> Result<()> {
        let (work, monitor) = (work.clone(), monitor.clone());
        self.call_back(Arc::new(move || {
            if !monitor.is_cancelled() && halt::check_not_exiting().is_ok() {
                let site = Site::alone(self.queue.0.addr());
                outside::run_late(&work, site, &monitor, self.gpu.host.notify);
            }
        }))
    }
}
