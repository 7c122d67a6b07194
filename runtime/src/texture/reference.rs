//! The texture and surface references from before CUDA 12. One is state that the program changes a
//! field at a time, and from which the next launch that needs it makes a descriptor.

use super::{Definition, Resource, Role, Sampling};
use crate::array::{Array, Encoding, Format, Mipmap};
use crate::context::Slot;
use crate::objects::{self, Kind, Object};
use crate::{Context, Handle, Result, Status, driver, fail, memory};
use parking_lot::Mutex;
use std::sync::Arc;

pub struct Reference {
    pub handle: Handle,
    role: Role,
    /// Such a one goes with its module.
    is_declared: bool,
    /// With its descriptor, if a launch has needed that since the last change.
    state: Mutex<(Binding, Option<Arc<Slot>>)>,
}

#[derive(Clone, Copy)]
pub struct Binding {
    /// Linear memory is read in this format. Any other resource sets it, and is read in its own.
    pub format: Format,
    pub sampling: Sampling,
    pub resource: Option<Resource>,
}

impl Object for Reference {
    fn kind() -> Kind {
        Kind::Reference
    }
}

impl Reference {
    pub(crate) fn new(context: &Context, role: Role, is_declared: bool) -> Arc<Self> {
        let format = Format::plain(Encoding::F32, 1);
        let binding = Binding { format, sampling: Sampling::default(), resource: None };
        let (handle, state) = (context.objects.fresh(), Mutex::new((binding, None)));
        let reference = Arc::new(Self { handle, role, is_declared, state });
        objects::insert(handle, reference.clone());
        reference
    }

    /// One that no kernel names.
    pub fn create() -> Result<Handle> {
        Ok(Self::new(&*Context::current()?, Role::Texture, false).handle)
    }

    pub fn get(role: Role, handle: Handle) -> Result<Arc<Self>> {
        let reference = driver::get().and_then(|_| objects::get::<Self>(handle))?;
        if reference.role != role {
            fail!(InvalidHandle, "{handle:#x} is not a {} reference", role.name());
        }
        Ok(reference)
    }

    pub fn destroy(&self) -> Result<()> {
        if self.is_declared {
            fail!(InvalidValue, "the reference belongs to a module: unload that instead");
        }
        objects::remove::<Self>(self.handle).map(drop)
    }

    pub fn binding(&self) -> Binding {
        self.state.lock().0
    }

    /// Launches that were made before keep the old state.
    pub fn change(&self, edit: impl FnOnce(&mut Binding) -> Result<()>) -> Result<()> {
        let mut state = self.state.lock();
        let mut binding = state.0;
        edit(&mut binding).map(|()| *state = (binding, None))
    }

    pub fn bind(&self, mut resource: Resource) -> Result<()> {
        let format = match &mut resource {
            Resource::Array(array) => {
                let layout = Array::get(*array)?.layout;
                if self.role == Role::Surface && !layout.for_surfaces {
                    fail!(InvalidValue, "the array was not made with the flag for surfaces");
                }
                layout.format
            }
            Resource::Mipmap(mipmap) => Mipmap::get(*mipmap)?.levels[0].layout.format,
            // cudart's default is the largest size that there is.
            Resource::Linear { address, format, bytes } => {
                let room = memory::find(*address).map(|it| (it.reach() - *address) as usize);
                *bytes = room.map_or(*bytes, |room| room.min(*bytes));
                *format
            }
            Resource::Pitched { format, .. } => *format,
        };
        resource.texels(&*Context::current()?, None)?;
        self.change(|it| {
            (it.format, it.resource) = (format, Some(resource));
            Ok(())
        })
    }

    /// `None` unless it is bound to something that still exists. That is an error only if the
    /// kernel then uses it.
    pub(crate) fn slot(&self, context: &Context) -> Result<Option<Arc<Slot>>> {
        let (binding, slot) = &mut *self.state.lock();
        if let (Some(mut resource), None) = (binding.resource, &slot) {
            if let Resource::Linear { format, .. } = &mut resource {
                *format = binding.format;
            }
            let (role, sampling) = (self.role, binding.sampling);
            match (Definition { role, resource, sampling, view: None }).describe(context) {
                Ok(made) => *slot = Some(Arc::new(made)),
                Err(it) if matches!(it.status, Status::InvalidValue | Status::InvalidHandle) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(slot.clone())
    }
}
