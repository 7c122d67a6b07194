//! Texture and surface objects. Each is a descriptor in its context's table.

mod reference;
mod resource;
mod view;

pub use anywarp_contract::texture::{AddressMode, Sampler};
pub use reference::{Binding, Reference};
pub use resource::{ALIGNMENT, MAX_LINEAR_WIDTH, MAX_PITCHED, PITCH_ALIGNMENT, Resource};
pub use view::View;

use crate::context::Slot;
use crate::{Context, Error, Handle, Result, Status, fail, handle, objects};
use anywarp_contract::texture::{Descriptor, Geometry};
use std::sync::Arc;

/// A sampler, with what is only reported back.
#[derive(Clone, Copy, Default)]
pub struct Sampling {
    pub sampler: Sampler,
    pub anisotropy: u32,
    pub exact_trilinear: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Texture,
    Surface,
}

/// What the program made an object from. A surface has no sampling and no view.
#[derive(Clone, Copy)]
pub struct Definition {
    pub role: Role,
    pub resource: Resource,
    pub sampling: Sampling,
    pub view: Option<View>,
}

pub struct Object {
    pub definition: Definition,
    slot: Slot,
}

impl objects::Object for Object {
    fn kind() -> objects::Kind {
        objects::Kind::Texture
    }
}

impl Role {
    fn name(self) -> &'static str {
        if self == Self::Texture { "texture" } else { "surface" }
    }
}

impl Definition {
    pub fn surface(resource: Resource) -> Self {
        Self { role: Role::Surface, resource, sampling: Sampling::default(), view: None }
    }

    fn describe(&self, context: &Context) -> Result<Slot> {
        if self.role == Role::Surface && !matches!(self.resource, Resource::Array(_)) {
            fail!(InvalidValue, "a surface needs an array, or one level of a mipmapped array");
        }
        let texels = self.resource.texels(context, self.view.as_ref())?;
        let (format, mut sampler) = (texels.format, self.sampling.sampler);
        if self.role == Role::Surface && format.is_compressed() {
            fail!(InvalidValue, "a surface cannot have a compressed format");
        }
        if sampler.seamless && !matches!(texels.geometry, Geometry::Cube | Geometry::LayeredCube) {
            fail!(InvalidValue, "only a cubemap can be seamless");
        }
        sampler.read_as_integer &= !format.normalized;
        sampler.srgb |= format.srgb;
        context.add_descriptor(texels.allocation, |id| match self.role {
            Role::Texture => Descriptor::texture(id, &texels.image(), &sampler),
            Role::Surface => Descriptor::surface(id, &texels.image(), format.normalized),
        })
    }
}

/// Where the context lists an object.
fn key(context: &Context, handle: u64) -> Handle {
    context.objects.numbered(handle as u32)
}

impl Object {
    /// In the current context, as with the functions below.
    pub fn create(definition: Definition) -> Result<u64> {
        let context = Context::current()?;
        if let Resource::Linear { address, .. } = definition.resource {
            resource::check_alignment(address)?;
        }
        let (mut slot, mut taken) = (definition.describe(&context)?, Vec::new());
        // An object outlives its slot if its memory is freed, and keeps its id.
        while objects::get::<Self>(key(&context, slot.handle)).is_ok() {
            taken.push(std::mem::replace(&mut slot, definition.describe(&context)?));
        }
        let handle = slot.handle;
        objects::insert(key(&context, handle), Arc::new(Self { definition, slot }));
        Ok(handle)
    }

    pub fn get(role: Role, handle: u64) -> Result<Arc<Self>> {
        let found = objects::get::<Self>(key(&*Context::current()?, handle)).ok();
        found.filter(|it| it.slot.handle == handle && it.definition.role == role).ok_or_else(|| {
            Error { status: Status::InvalidValue, ..handle::unknown(role.name(), handle as Handle) }
        })
    }

    /// Work that is queued may still use it.
    pub fn destroy(role: Role, handle: u64) -> Result<()> {
        let context = Context::current()?;
        if handle != 0 {
            Self::get(role, handle)?;
            objects::discard::<Self>(key(&context, handle));
        }
        let swept = context.sweep();
        context.check().and(swept)
    }
}
