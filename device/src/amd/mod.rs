//! AMD GPUs, through the HIP runtime of ROCm 6.3 and later.

mod coarse;
mod discover;
mod environment;
mod faults;
mod folders;
mod graph;
mod hip;
mod kfd;
mod launch;
mod leaks;
mod managed;
mod mapping;
mod native;
mod occupancy;
mod properties;
mod rocr;
mod sharing;

use crate::back_end::{BackEnd, Notify};
use crate::gpu;
use crate::gpu::driver::{GpuDriver, Held};
use crate::{Code, Launch, Monitor, Native, Properties, Result, Sequence, VirtualMemory};
use anywarp_contract::{CompiledKernel, Target};
use parking_lot::Mutex;
use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

pub static BACK_END: BackEnd = BackEnd {
    name: "amd",
    devices: "AMD's GPUs",
    is_gpu: true,
    open: discover::discover,
    // Loading ROCm takes a while, which a machine with neither its driver nor a card is spared.
    probe: |host| {
        (discover::has_kernel_driver() || BACK_END.has_card()).then(|| discover::discover(host))
    },
    // The second class is that of accelerators such as the MI300.
    pci: Some(("0x1002", &["0x03", "0x12"])),
    libraries: &["libamdhip64", "libhsa-runtime"],
    parse_target: |name| name.starts_with("gfx").then(|| Ok(Target::Amd(name.into()))),
    code_name: |target| if let Target::Amd(name) = target { Some(name) } else { None },
    code_extension: "hsaco",
};

/// One GPU. HIP cannot be unloaded, so this is never freed.
struct Gpu {
    api: &'static hip::Api,
    /// HIP's number for it.
    index: c_int,
    properties: Properties,
    notify: Notify,
    /// The stream for halting, made at its first use.
    urgent: Mutex<Option<hip::Handle<hip::ihipStream_t>>>,
    /// See [`managed::note_use`].
    is_used: AtomicBool,
    mapper: OnceLock<Option<mapping::Mapper>>,
}

impl Gpu {
    fn new(api: &'static hip::Api, index: c_int, properties: Properties, notify: Notify) -> Self {
        let (urgent, is_used, mapper) = Default::default();
        Self { api, index, properties, notify, urgent, is_used, mapper }
    }

    fn processor(&self) -> &str {
        let Target::Amd(processor) = &self.properties.target else {
            unreachable!("an AMD GPU's target is its processor");
        };
        processor
    }

    fn enter(&self) -> Result<hip::Current> {
        self.api.enter(self.index)
    }

    fn mention(&self, outcome: Result<()>) {
        <dyn gpu::Gpu>::mention(self, outcome);
    }
}

impl GpuDriver for Gpu {
    fn load(&'static self, kernel: &CompiledKernel) -> Option<Result<Arc<dyn Code>>> {
        let CompiledKernel::Amd(image) = kernel else { return None };
        Some(launch::HipKernel::load(self, image.clone()).map(|kernel| Arc::new(kernel) as _))
    }

    unsafe fn launch(
        &self,
        launch: &Launch,
        stream: &mut gpu::stream::Stream,
        monitor: &Monitor,
        _: &mut Vec<Held>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { launch::run(launch, stream, monitor) }
    }

    unsafe fn replay(
        &self,
        sequence: &mut Sequence,
        stream: &mut gpu::stream::Stream,
        monitor: &Monitor,
        held: &mut Vec<Held>,
    ) -> Result<bool> {
        // SAFETY: the caller's promise.
        unsafe { graph::replay(sequence, stream, monitor, held) }
    }

    fn launches_cooperatively(&self) -> bool {
        true
    }

    fn virtual_memory(&'static self) -> Option<&'static dyn VirtualMemory> {
        Some(self.mapper.get_or_init(|| mapping::Mapper::new(self)).as_ref()?)
    }

    fn importer(&'static self) -> Option<Box<dyn crate::Importer>> {
        Some(Box::new(self))
    }

    fn native(&self) -> Native {
        let (release, processor) = (self.api.major_version(), self.processor().to_owned());
        let has_matrix_units = anywarp_contract::amd::Processor::named(&processor)
            .is_some_and(|it| it.has_matrix_units);
        Native::Hip { release, processor, has_matrix_units, folders: folders::of_libraries() }
    }
}
