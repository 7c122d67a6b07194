//! What the device runtime knows: the limits, the devices, and the kernels that it may launch.

use super::Environment;
use crate::module::{Function, MAX_BLOCK_THREADS, Module};
use crate::{DeviceSlot, Limit, Result, driver};
use anywarp_device::MAX_SHARED_BYTES;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

const ATTRIBUTES: u32 = 256;
const MOST_RESIDENT: u32 = 64;

/// CUDA's limit, which a kernel that cannot be read is taken to have.
const MAX_PARAM_BYTES: u32 = 32764;

/// What the C interface tells a program, and so a kernel too.
pub struct Interface {
    pub version: i32,
    pub attribute: fn(u32, &DeviceSlot) -> Result<i32>,
}

pub static INTERFACE: OnceLock<Interface> = OnceLock::new();

pub struct Facts {
    /// `Facts` of `kernels/children/mailbox.h`, with what follows it.
    pub words: Vec<u32>,
    /// By rising address.
    kernels: Vec<(u32, Arc<Function>)>,
    pub most_param_bytes: usize,
}

fn halves(number: usize) -> [u32; 2] {
    [number as u32, (number >> 32) as u32]
}

/// Those of each device in turn. Some are read from files.
fn attributes(devices: &[DeviceSlot]) -> &'static [u32] {
    static ALL: OnceLock<Vec<u32>> = OnceLock::new();
    let ask = |which, device| (INTERFACE.get()?.attribute)(which, device).ok();
    let of = |device| (0..ATTRIBUTES).map(move |which| ask(which, device).unwrap_or(0) as u32);
    ALL.get_or_init(|| devices.iter().flat_map(of).collect())
}

/// The fields of a `Kernel` after its address.
fn describe(function: &Function) -> Option<[u32; 12]> {
    let (kernel, set) = (function.kernel.try_description().ok()?, function.preferences());
    let [registers, local_bytes] = function.kernel.usage(function.module.context.device).ok()?;
    let [x, y, z] = kernel.required_block.unwrap_or_default();
    Some([
        kernel.param_bytes,
        kernel.max_threads,
        x,
        y,
        z,
        kernel.static_shared_bytes,
        set.dynamic_shared_limit(&kernel),
        kernel.const_bytes,
        local_bytes,
        registers,
        set.carveout.unwrap_or(-1).cast_unsigned(),
        kernel.target,
    ])
}

impl Facts {
    pub fn of(module: &Arc<Module>, environment: Option<&Environment>) -> Result<Self> {
        let (context, library, driver) = (&module.context, &module.library, driver::get()?);
        let mut kernels = Vec::new();
        for (offset, name) in library.ptx()?.addressed_kernels() {
            let address = (module.variables.functions + offset) as u32;
            kernels.push((address, module.function(&library.kernel(name)?)));
        }

        use Limit::*;
        let [stack, print, heap, pending, fetch, persisting] =
            [StackBytes, PrintfBytes, HeapBytes, PendingLaunches, FetchBytes, PersistingBytes]
                .map(|limit| context.limit(limit));
        let limits = [stack, print, heap, 0, pending, fetch, persisting];
        let mut words = Vec::from_iter(limits.into_iter().flat_map(halves));
        words.extend([context.device.ordinal as u32, driver.devices.len() as u32]);
        words.extend([driver.capability, INTERFACE.get().map_or(0, |it| it.version as u32)]);
        words.extend([&context.cache_config, &context.bank_config].map(|it| it.load(Relaxed)));
        let device = context.device.properties();
        words.extend((1..=32).map(|warps| device.occupancy(32 * warps, 0)));
        words.extend((1..=MOST_RESIDENT).map(|blocks| device.shared_bytes_for_each(blocks)));
        let graphs = Vec::from_iter(environment.iter().flat_map(|it| it.launchable(context.id)));
        words.extend([kernels.len() as u32, graphs.len() as u32]);

        let mut most_param_bytes = 0;
        for (address, function) in &kernels {
            // It passes the device's checks, so that the host can say why it does not run.
            let unreadable =
                [MAX_PARAM_BYTES, MAX_BLOCK_THREADS, 0, 0, 0, 0, MAX_SHARED_BYTES, 0, 0, 0, 0, 0];
            let fields = describe(function);
            most_param_bytes = most_param_bytes.max(fields.map_or(0, |it| it[0] as usize));
            words.push(*address);
            words.extend(fields.unwrap_or(unreadable));
        }
        words.extend(attributes(&driver.devices));
        words.extend(graphs.into_iter().flat_map(halves));
        Ok(Self { words, kernels, most_param_bytes })
    }

    pub fn kernel_at(&self, address: u32) -> Option<&Arc<Function>> {
        let index = self.kernels.binary_search_by_key(&address, |it| it.0).ok()?;
        Some(&self.kernels[index].1)
    }
}
