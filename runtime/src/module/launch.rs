//! Checks a launch, and packs its arguments.

use super::children::Root;
use super::key::Key;
use super::{Description, Function, cluster};
use crate::context::Slot;
use crate::{Context, Error, Handle, Result, fail, refusal};
use anywarp_contract::launch::{ALIGNMENT, Header, global_offset, params_offset};
use anywarp_device::{Code, Command, Launch, MAX_SHARED_BYTES};
use anywarp_ptx::Global;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    /// All blocks are resident at once, and may synchronise.
    pub cooperative: bool,
    /// As the launch names it. The kernel may bring its own.
    pub cluster: Option<[u32; 3]>,
}

pub enum Arguments<'a> {
    /// An array with a pointer to each parameter's value; null if the program gave none.
    Separate(*const *const u8),
    /// The parameter block. What it lacks at its end is zero.
    Packed(&'a [u8]),
}

/// A launch that is checked, packed and compiled. It can be submitted any number of times.
#[derive(Clone)]
pub struct Prepared {
    pub function: Arc<Function>,
    pub shape: Shape,
    /// Whether the arguments came as one block.
    pub was_packed: bool,
    pub(super) launch: Arc<Launch>,
    params: std::ops::Range<usize>,
    /// The descriptors of the references that it names.
    _slots: Vec<Arc<Slot>>,
}

impl Prepared {
    pub(crate) fn launch(&self) -> Arc<Launch> {
        self.launch.clone()
    }

    pub(super) fn with_launch(&self, launch: Launch) -> Self {
        Self { launch: launch.into(), ..self.clone() }
    }

    pub(crate) fn into_command(self) -> Command {
        Command::Launch(self.launch)
    }

    /// The parameter block.
    pub fn arguments(&self) -> &[u8] {
        let words = &self.launch.arguments[..];
        // SAFETY: integers have no padding.
        let bytes =
            unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) };
        &bytes[self.params.clone()]
    }
}

/// # Safety
/// The arguments suit the kernel.
pub unsafe fn prepare(
    function: Handle,
    shape: Shape,
    arguments: Arguments,
    context: &Arc<Context>,
) -> Result<Prepared> {
    // SAFETY: the caller vouches for the arguments.
    unsafe { prepare_maybe_late(function, shape, arguments, context, &|| false) }
}

/// If `may_be_late` agrees, the result may lack its code: see [`Prepared::is_late`].
///
/// # Safety
/// The arguments suit the kernel.
#[inline]
pub(crate) unsafe fn prepare_maybe_late(
    function: Handle,
    shape: Shape,
    arguments: Arguments,
    context: &Arc<Context>,
    may_be_late: &dyn Fn() -> bool,
) -> Result<Prepared> {
    // SAFETY: the caller vouches for the arguments.
    let prepared = unsafe { try_to_prepare(function, shape, arguments, context, may_be_late) };
    prepared.inspect_err(|error| note_failed_launch(function, error))
}

/// Takes the handle that the program gave.
#[cold]
pub fn note_failed_launch(function: Handle, error: &Error) {
    let kernel = super::function::kernel_of(function);
    refusal::note_launch(kernel.as_ref().map(|it| (it.handle, &*it.name)), error);
}

/// # Safety
/// The arguments suit the kernel.
#[inline]
pub(super) unsafe fn try_to_prepare(
    function: Handle,
    shape: Shape,
    arguments: Arguments,
    context: &Arc<Context>,
    may_be_late: &dyn Fn() -> bool,
) -> Result<Prepared> {
    let was_packed = matches!(arguments, Arguments::Packed(_));
    context.check()?;
    let function = Function::resolve(function, || Ok(context.clone()))?;
    let (kernel, variables) = (&function.kernel, &function.module.variables);
    if function.module.context.id != context.id {
        fail!(InvalidHandle, "kernel {} and the stream belong to different contexts", kernel.name);
    }
    let description = kernel.description()?;
    if let Err(cause) = check(&function, &description, shape) {
        fail!(InvalidValue, "cannot launch kernel {}: {cause}", kernel.name);
    }

    let (grid, layout) = function.arrange(&description, &shape)?;

    let mut header = Header {
        grid,
        block: shape.block,
        dynamic_shared_bytes: shape.dynamic_shared_bytes,
        multiprocessor_count: context.device.properties().multiprocessors,
        const_base: variables.const_base,
        const_bytes: description.const_bytes.into(),
        launch_id: context.launches.fetch_add(1, Relaxed),
    };
    let params = params_offset(description.globals.len() as u32, description.param_align);
    let end = params + description.param_bytes as usize;
    let size = end + cluster::further_bytes(layout, &description);
    let mut block = vec![0u128; size.div_ceil(ALIGNMENT)];
    // SAFETY: the block has `size` bytes.
    let bytes = unsafe { std::slice::from_raw_parts_mut(block.as_mut_ptr().cast::<u8>(), size) };
    let workspace = layout.and_then(|layout| cluster::adapt(layout, &function, &mut header, bytes));
    // SAFETY: the bytes leave room for the header, and are aligned for it.
    unsafe { bytes.as_mut_ptr().cast::<Header>().write(header) };
    let mut slots = Vec::new();
    for (slot, &global) in description.globals.iter().enumerate() {
        let address = match global {
            Global::Variable(index) => variables.addresses[index],
            Global::Descriptors => context.descriptors()?,
            Global::Reference(index) => function.module.bound(index, &mut slots)?,
            Global::GridWorkspace if shape.cooperative => context.grid_workspace()?,
            Global::GridWorkspace => 0,
            Global::Locks => context.locks()?,
            Global::Functions => variables.functions,
            Global::Heap => context.heap()?,
            // The family or the graph fills these in each time that it runs.
            Global::Mailbox | Global::CurrentGraph => 0,
        };
        bytes[global_offset(slot as u32)..][..8].copy_from_slice(&address.to_le_bytes());
    }
    // SAFETY: the caller vouches for the arguments.
    if let Err(cause) = unsafe { pack(&mut bytes[params..end], &description, arguments) } {
        fail!(InvalidValue, "cannot launch kernel {}: {cause}", kernel.name);
    }

    let selection =
        description.selectors.read(&bytes[params..end], &bytes[global_offset(0)..params]);
    let key = Key::of_launch(context, &description, &header, selection, layout);
    let code = kernel.code(context.device, key.clone(), &header, may_be_late)?;
    let code = kernel.sized(context.device, (&description, &key), &bytes[params..end], code)?;
    if shape.cooperative {
        check_cooperative(&function, Shape { grid, ..shape }, &*code)?;
    }
    let (grid, cooperative) = (header.grid, shape.cooperative);
    let (name, checker) = (kernel.name.clone(), description.checker.clone());
    let mut launch = Launch {
        code,
        name,
        grid,
        cooperative,
        arguments: block,
        workspace,
        checker,
        family: None,
    };
    if description.globals.contains(&Global::Mailbox) {
        launch.family = Some(Arc::new(Root {
            function: function.clone(),
            launch: launch.clone(),
            environment: None,
        }));
    }
    Ok(Prepared {
        function,
        shape,
        was_packed,
        launch: Arc::new(launch),
        params: params..end,
        _slots: slots,
    })
}

fn check(
    function: &Function,
    kernel: &Description,
    shape: Shape,
) -> std::result::Result<(), String> {
    let Shape { grid, block, dynamic_shared_bytes, .. } = shape;
    let show = |[x, y, z]: [u32; 3]| format!("{x}x{y}x{z}");
    for (what, sizes, limits) in [("grid", grid, MAX_GRID), ("block", block, MAX_BLOCK)] {
        if sizes.iter().zip(limits).any(|(size, limit)| !(1..=limit).contains(size)) {
            let (sizes, limits) = (show(sizes), show(limits));
            return Err(format!("its {what} is {sizes}, not between 1x1x1 and {limits}"));
        }
    }
    let (threads, most) = (block.iter().product::<u32>(), kernel.max_threads);
    if let Some(required) = kernel.required_block.filter(|&required| required != block) {
        return Err(format!("its block is {}, but it requires {}", show(block), show(required)));
    }
    if threads > most {
        return Err(format!("its block has {threads} threads, but it allows {most}"));
    }
    let limit = function.preferences().dynamic_shared_limit(kernel);
    if dynamic_shared_bytes > limit {
        return Err(format!(
            "it asks for {dynamic_shared_bytes} bytes of dynamic shared memory, but its \
             MAX_DYNAMIC_SHARED_SIZE_BYTES attribute is {limit}"
        ));
    }
    let (fixed, room) = (kernel.static_shared_bytes, MAX_SHARED_BYTES);
    if fixed > room {
        return Err(format!("it has {fixed} bytes of shared memory, but the device has {room}"));
    }
    Ok(())
}

fn check_cooperative(function: &Function, shape: Shape, code: &dyn Code) -> Result<()> {
    let (name, device) = (&function.kernel.name, function.module.context.device);
    let (threads, dynamic) = (shape.block.iter().product(), shape.dynamic_shared_bytes);
    let each = function.occupancy_of(code, threads, dynamic)?;
    let most = u64::from(each) * u64::from(device.properties().multiprocessors);
    let blocks: u64 = shape.grid.into_iter().map(u64::from).product();
    if blocks > most {
        fail!(
            CooperativeLaunchTooLarge,
            "kernel {name} has {blocks} blocks in a cooperative launch, but {most} can be resident"
        );
    }
    if !device.launches_cooperatively() {
        fail!(NotSupported, "kernel {name}: this device does not support a cooperative launch");
    }
    Ok(())
}

/// # Safety
/// Separate arguments are as many, and as large, as the kernel's parameters.
unsafe fn pack(
    to: &mut [u8],
    kernel: &Description,
    arguments: Arguments,
) -> std::result::Result<(), String> {
    match arguments {
        Arguments::Packed(bytes) => {
            let given = bytes.len().min(to.len());
            to[..given].copy_from_slice(&bytes[..given]);
        }
        Arguments::Separate(pointers) => {
            for (index, param) in kernel.params.iter().enumerate() {
                // SAFETY: the caller vouches for the array and the values.
                let value = unsafe {
                    if pointers.is_null() || (*pointers.add(index)).is_null() {
                        return Err(format!("the pointer to its parameter {index} is null"));
                    }
                    std::slice::from_raw_parts(*pointers.add(index), param.size as usize)
                };
                to[param.offset as usize..][..value.len()].copy_from_slice(value);
            }
        }
    }
    Ok(())
}
