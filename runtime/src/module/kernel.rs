//! A kernel apart from any context: parsed at its first use, compiled at its first launch.

use super::record::{self, Launched};
use super::{Library, refusal};
use crate::check::{self, Checker};
use crate::compile::Source;
use crate::context::Limit;
use crate::handle::{self, Handle, Table};
use crate::{Context, DeviceSlot, Error, Result, Status, driver, fail, log, trace};
use anywarp_augment::{Selection, Selectors};
use anywarp_contract::launch::Header;
use anywarp_contract::{CompileError, DEFAULT_STACK_BYTES, Request, Variant};
use anywarp_device::{Code, MAX_SHARED_BYTES};
use anywarp_ptx::ir::{Param, Program};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::ffi::CString;
use std::fmt::Display;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

pub const MAX_BLOCK_THREADS: u32 = 1024;

/// The shared memory that a block may have without asking for more.
pub const DEFAULT_SHARED_BYTES: u32 = 48 * 1024;

pub(super) static KERNELS: Table<Arc<Kernel>> = Table::new("kernel");

/// What a kernel's code depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    /// The device's ordinal.
    device: usize,
    block: [u32; 3],
    selection: Selection,
    variant: Variant,
    stack_bytes: u32,
}

pub struct Kernel {
    pub handle: Handle,
    pub name: Arc<str>,
    pub c_name: CString,
    pub library: Arc<Library>,
    description: Mutex<Option<Result<Arc<Description>>>>,
    variants: Mutex<FxHashMap<Key, Result<Arc<dyn Code>>>>,
    /// By the device's ordinal.
    preferences: Mutex<FxHashMap<usize, Preferences>>,
}

/// What the PTX says about a kernel.
pub struct Description {
    pub params: Vec<Param>,
    pub static_shared_bytes: u32,
    pub const_bytes: u32,
    pub local_bytes: u32,
    pub max_threads: u32,
    /// The PTX's target: 80 for `sm_80`.
    pub target: u32,
    pub(super) param_bytes: u32,
    pub(super) param_align: u32,
    pub(super) required_block: Option<[u32; 3]>,
    pub(super) globals: Vec<anywarp_ptx::Global>,
    pub(super) checker: Option<Arc<dyn anywarp_device::Checker>>,
    registers: OnceLock<u32>,
    uses_stack: bool,
    selectors: Selectors,
    program: Vec<u8>,
}

/// The attributes that a program has set.
#[derive(Clone, Copy, Default)]
pub struct Preferences {
    pub dynamic_shared_bytes: Option<u32>,
    /// A hint that is only reported back.
    pub carveout: Option<i32>,
}

pub enum Preference {
    DynamicSharedBytes(i32),
    Carveout(i32),
}

impl Kernel {
    pub(super) fn new(library: Arc<Library>, name: &str) -> Arc<Self> {
        let kernel = Arc::new(Self {
            handle: handle::fresh(),
            name: name.into(),
            c_name: CString::new(name).unwrap_or_default(),
            library,
            description: Mutex::default(),
            variants: Mutex::default(),
            preferences: Mutex::default(),
        });
        KERNELS.insert(kernel.handle, kernel.clone());
        kernel
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        driver::get().and_then(|_| KERNELS.get(handle))
    }

    pub fn description(&self) -> Result<Arc<Description>> {
        let mut description = self.description.lock();
        description
            .get_or_insert_with(|| self.parse().inspect_err(|_| self.save()))
            .as_mut()
            .map_err(Error::report)
            .inspect_err(|error| refusal::note_query(self, error))
            .cloned()
    }

    fn save(&self) {
        if let Some(module) = trace::is_on().then(|| self.library.ptx().ok()).flatten() {
            trace::failed(&format!("kernel {}", self.name), module.units());
        }
    }

    /// For a kernel that faulted. A launch's name is its kernel's own, which tells namesakes apart.
    pub(crate) fn save_for_trace(name: &Arc<str>) {
        KERNELS.filter(|kernel| Arc::ptr_eq(&kernel.name, name)).iter().for_each(|it| it.save());
    }

    pub fn is_parsed(&self) -> bool {
        matches!(*self.description.lock(), Some(Ok(_)))
    }

    fn parse(&self) -> Result<Arc<Description>> {
        let module = self.library.ptx()?;
        let anywarp_ptx::LinkedKernel { mut program, globals } = module.kernel(&self.name)?;
        let checker = (check::is_on() && !self.library.is_own)
            .then(|| Arc::new(Checker::new(self.name.clone(), module.clone(), &mut program)) as _);
        let locals = program.functions.iter().flat_map(|function| &function.locals);
        let required = program.required_block.map(|it| it.into_iter().fold(1, u32::saturating_mul));
        let bounds = program.max_threads.into_iter().chain(required);
        Ok(Arc::new(Description {
            static_shared_bytes: program.static_shared_bytes,
            const_bytes: module.const_bytes(),
            local_bytes: locals.map(|local| local.size).fold(0, u32::saturating_add),
            max_threads: bounds.fold(MAX_BLOCK_THREADS, u32::min),
            target: module.target_of(&self.name).unwrap_or_default(),
            param_bytes: program.param_bytes(),
            param_align: program.param_align,
            uses_stack: program.uses_stack(),
            required_block: program.required_block,
            globals,
            checker,
            registers: OnceLock::new(),
            selectors: Selectors::find(&program),
            program: program.to_bytes(),
            params: program.params,
        }))
    }

    /// The code that can run this launch.
    pub(super) fn code(
        &self,
        context: &Context,
        launch: &Header,
        params: &[u8],
    ) -> Result<Arc<dyn Code>> {
        let (device, description) = (context.device, self.description()?);
        let (block, selection) = (launch.block, description.selectors.read(params));
        let asked = if description.uses_stack { context.limit(Limit::StackBytes) } else { 0 };
        let stack_bytes = anywarp_contract::stack_bytes(asked);
        let variant = |variant| {
            self.variant(
                device,
                Key { device: device.ordinal, block, selection, variant, stack_bytes },
            )
        };
        let shared = description.static_shared_bytes + launch.dynamic_shared_bytes;
        let fits = shared <= device.properties().shared_bytes;
        let first = if fits { Variant::Plain } else { Variant::Slab };
        let code = variant(first)?;
        code.variant_needed(launch).map_or(Ok(code), variant)
    }

    pub(super) fn is_compiled(&self, device: &DeviceSlot, block: [u32; 3]) -> bool {
        // The lock is held while another thread compiles.
        let variants = self.variants.try_lock();
        variants.is_some_and(|it| {
            it.keys().any(|key| (key.device, key.block) == (device.ordinal, block))
        })
    }

    fn variant(&self, device: &DeviceSlot, key: Key) -> Result<Arc<dyn Code>> {
        let mut variants = self.variants.lock();
        let known = match variants.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let waiting =
                    || format!("compiling kernel {}; the cache will have it next time", self.name);
                let code = log::if_slow(waiting, || self.compile(device, key));
                if !matches!(code, Ok(Ok(_))) {
                    self.save();
                }
                entry.insert(code?)
            }
        };
        known.as_mut().map_err(Error::report).cloned()
    }

    /// The inner result is final; an outer error, like a crash, is tried again at the next launch.
    fn compile(&self, device: &DeviceSlot, key: Key) -> Result<Result<Arc<dyn Code>>> {
        let Key { block: block @ [x, y, z], selection, variant, stack_bytes, .. } = key;
        let (start, name) = (Instant::now(), &self.name);
        let target = device.properties().target.clone();
        let description = self.description()?;
        let (program, selectors) =
            (description.program.clone(), description.selectors.values(selection));
        let request = Request { target, program, selectors, block, variant, stack_bytes };
        let about =
            |status, cause: &dyn Display| Error::new(status, format!("kernel {name}: {cause}"));
        let compiled = driver::get()?.compiler.compile(&request);
        let (response, source) = compiled.map_err(|error| about(error.status, &error))?;
        let code = match response {
            Ok(kernel) => {
                let loaded = device.backend.load(&kernel).map_err(Error::from);
                loaded.map_err(|error| about(error.status, &error))?
            }
            Err(error @ CompileError::Bug(_)) => return Ok(Err(about(Status::Unknown, &error))),
            Err(refusal) => return Ok(Err(about(Status::NotSupported, &refusal))),
        };
        let how = if source == Source::Cached { "cached" } else { "compiled" };
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        log::info(format_args!("kernel {name} block {x}x{y}x{z} {how} {milliseconds:.1} ms"));
        trace::compiled(name, start);
        if record::is_on() {
            let launched = Launched {
                format: record::FORMAT,
                kernel: name.to_string(),
                file: self.library.file.as_ref().map(|file| file.to_string_lossy().into_owned()),
                capability: driver::get()?.capability,
                block,
                parameters: request.selectors,
                variant,
                stack: (stack_bytes != DEFAULT_STACK_BYTES).then_some(stack_bytes / 2),
            };
            launched.append();
        }
        Ok(Ok(code))
    }

    pub fn preferences(&self, device: &DeviceSlot) -> Preferences {
        self.preferences.lock().get(&device.ordinal).copied().unwrap_or_default()
    }

    pub fn prefer(&self, device: &DeviceSlot, preference: Preference) -> Result<()> {
        let mut preferences = self.preferences.lock();
        preferences.entry(device.ordinal).or_default().set(self, preference)
    }
}

impl Description {
    /// For each thread. It is counted when it is first asked for.
    pub fn registers(&self) -> u32 {
        *self.registers.get_or_init(|| {
            let program = Program::from_bytes(&self.program).expect("this build wrote it");
            super::registers::count(&program, self.max_threads)
        })
    }
}

impl Preferences {
    pub(super) fn set(&mut self, kernel: &Kernel, to: Preference) -> Result<()> {
        match to {
            Preference::DynamicSharedBytes(bytes) => {
                let (name, fixed) = (&kernel.name, kernel.description()?.static_shared_bytes);
                let room = MAX_SHARED_BYTES.saturating_sub(fixed);
                let Some(bytes) = u32::try_from(bytes).ok().filter(|&bytes| bytes <= room) else {
                    fail!(
                        InvalidValue,
                        "kernel {name} can have {room} bytes of dynamic shared memory, not {bytes}"
                    );
                };
                self.dynamic_shared_bytes = Some(bytes);
            }
            Preference::Carveout(percent @ -1..=100) => self.carveout = Some(percent),
            Preference::Carveout(other) => {
                fail!(InvalidValue, "a carveout of {other}% is impossible")
            }
        }
        Ok(())
    }

    /// The most dynamic shared memory that a launch may ask for.
    pub fn dynamic_shared_limit(&self, description: &Description) -> u32 {
        let default = DEFAULT_SHARED_BYTES.saturating_sub(description.static_shared_bytes);
        self.dynamic_shared_bytes.unwrap_or(default)
    }
}
