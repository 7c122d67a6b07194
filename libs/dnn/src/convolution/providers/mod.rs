//! The vendors' libraries for convolution: oneDNN on the CPU and on Intel's GPUs, and MIOpen on AMD's.

mod method;
mod miopen;
mod onednn;
mod proof;

use super::{Convolution, Window};
use anywarp_core::provider::{Absence, Chosen, Lack, Provider, Providers};
use anywarp_core::{Failure, Native, Result, Site, Stream};
use method::Method;
use std::path::Path;
use std::sync::Arc;

/// Each part of a workspace starts at a multiple of this.
const ALIGNMENT: usize = 256;

static PROVIDERS: Providers<dyn Dnn> = Providers::new();

/// What a provider makes of some work, or why it declines.
type Offer<T> = std::result::Result<T, Lack>;

type Outcome<T> = std::result::Result<T, Failure>;

pub trait Dnn: Sync {
    fn name(&self) -> &str;

    fn path(&self) -> &Path;

    /// Why it has no such convolution in any layout, in words such as "of f64".
    fn lacks(&self, problem: &Convolution) -> Option<&'static str>;

    /// The device is current. It may fail for all but packed layouts.
    fn prepare(&'static self, problem: &Convolution) -> Outcome<Box<dyn Prepared>>;

    /// Whether it takes tensors at these addresses, as things stand.
    fn takes(&self, addresses: [u64; 3]) -> Offer<()>;

    /// Whether no test can run its kernels, so that it must first [agree with ours](proof).
    fn needs_proof(&self) -> bool {
        false
    }
}

/// A provider's plan.
pub trait Prepared: Send + Sync {
    fn workspace_bytes(&self) -> usize;

    /// Replaces the result, unless the process is exiting. `addresses` are those of x, w and y.
    ///
    /// # Safety
    /// The memory is aligned, and stays valid until the work has run.
    unsafe fn run(&self, addresses: [u64; 3], workspace: u64, site: Site) -> Outcome<()>;
}

impl Provider for dyn Dnn {
    const LIBRARY: &str = "DNN";
    const WORK: &str = "(the device's convolution)";
    const PORTABLE: &str = "convolution";

    fn open(device: &Native, named: Option<&Path>) -> std::result::Result<Box<Self>, Absence> {
        Ok(match *device {
            Native::Host { .. } if named == Some("builtin".as_ref()) => {
                return Err(Absence::Unwanted);
            }
            Native::Host { workers, .. } => Box::new(onednn::OneDnn::on_host(named, workers)?),
            Native::Hip { release, ref processor, ref folders, .. } => {
                Box::new(miopen::MiOpen::open(named, release, processor, folders)?)
            }
            Native::OpenCl(device) => {
                // SAFETY: they are the device's handles.
                Box::new(unsafe { onednn::OneDnn::on_opencl(named, device) }?)
            }
        })
    }

    fn describe(&self) -> &str {
        self.path().to_str().unwrap_or(self.name())
    }
}

/// Readies the device's provider, and logs and returns its name. That a GPU has none is said only when a
/// convolution misses it.
pub fn open(stream: &Stream) -> Result<Option<&'static str>> {
    let is_host = matches!(PROVIDERS.device(stream)?, Native::Host { .. });
    let is_absent = is_host && PROVIDERS.offer(stream, |_| Ok(())).is_none();
    (!is_absent).then(|| PROVIDERS.open(stream)).transpose()
}

fn check_alignment(provider: &dyn Dnn, addresses: [u64; 3], bytes: u64) -> Offer<()> {
    match addresses.iter().all(|it| it.is_multiple_of(bytes)) {
        true => Ok(()),
        false => {
            Err(format!("{} takes no tensor that is not aligned to {bytes} bytes", provider.name()))
        }
    }
}

/// What no provider is given. They index with 32 bits in places, and copy an image with its padding.
fn oddity(problem: &Convolution) -> Option<&'static str> {
    let Convolution { x, w, y, windows, .. } = problem;
    let is_far = |(axis, window): (usize, &Window)| {
        let reach = (w.shape[axis + 2] - 1).saturating_mul(window.dilation);
        let steps = [reach, window.dilation, window.stride, window.padding[0], window.padding[1]];
        steps.iter().any(|&step| step > 2 * x.shape[axis + 2] + 256)
    };
    if problem.is_flipped {
        Some("that flips the filter")
    } else if [x, w, y].iter().any(|it| it.bytes() / it.element.bytes() > i32::MAX as usize) {
        Some("of 2^31 elements or more")
    } else {
        windows
            .iter()
            .enumerate()
            .any(is_far)
            .then_some("whose window is far larger than the image")
    }
}

pub struct Plan {
    chosen: Chosen<dyn Dnn>,
    method: Arc<Method>,
}

impl Plan {
    /// `None` leaves it to the portable kernels, and has said why.
    pub fn new(stream: &Stream, problem: &Convolution) -> Result<Option<Self>> {
        PROVIDERS.check(stream)?;
        let accept = |it: &dyn Dnn| match oddity(problem).or_else(|| it.lacks(problem)) {
            Some(lacking) => Err(format!("{} has no convolution {lacking}", it.name())),
            // It may have stopped taking work at any address.
            None => it.takes([0; 3]),
        };
        let Some((chosen, ())) = PROVIDERS.offer(stream, accept) else { return Ok(None) };
        let mut method = Method::new(stream, chosen.provider, problem)?.map(Arc::new);
        if method.is_ok() && chosen.provider.needs_proof() {
            method = proof::once(stream, &chosen, problem)?.and(method);
        }
        Ok(PROVIDERS.offer(stream, |_| method).map(|(chosen, method)| Self { chosen, method }))
    }

    pub fn workspace_bytes(&self) -> usize {
        self.method.workspace_bytes()
    }

    /// Whether the provider takes tensors at these addresses. If not, it has said why.
    pub fn takes(&self, stream: &Stream, addresses: [u64; 3]) -> bool {
        PROVIDERS.offer(stream, |provider| provider.takes(addresses)).is_some()
    }

    /// Replaces the result.
    ///
    /// # Safety
    /// The plan [takes](Self::takes) the memory, which stays valid until the work has run.
    pub unsafe fn run(&self, stream: &Stream, addresses: [u64; 3], workspace: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.method.run(stream, &self.chosen, addresses, workspace) }
    }
}
