//! CUDA arrays, as packed device memory with a shape.

mod layout;

pub use layout::*;

use crate::memory::{self, ALLOCATION_ALIGNMENT, Kind, Location, Side};
use crate::objects::{self, Object};
use crate::{Context, Handle, Result, driver, fail};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct Array {
    pub layout: Layout,
    pub(crate) address: u64,
    /// A level goes with its mipmapped array.
    is_level: bool,
}

/// Its levels share one allocation, which starts with the first.
pub struct Mipmap {
    handles: Vec<Handle>,
    pub levels: Vec<Array>,
}

impl Object for Array {
    fn kind() -> objects::Kind {
        objects::Kind::Array
    }
}

impl Object for Mipmap {
    fn kind() -> objects::Kind {
        objects::Kind::Mipmap
    }
}

impl Array {
    pub fn create(layout: Layout) -> Result<Handle> {
        layout.check(false)?;
        let context = Context::current()?;
        let address = memory::allocate(layout.bytes(), Kind::Device)?;
        Ok(context.objects.add(Self { layout, address, is_level: false }))
    }

    pub fn get(handle: Handle) -> Result<Self> {
        driver::get().and_then(|_| objects::copy(handle))
    }

    pub fn destroy(handle: Handle) -> Result<()> {
        if Self::get(handle)?.is_level {
            fail!(InvalidValue, "the array is a level of a mipmapped array: destroy that instead");
        }
        memory::free(objects::remove::<Self>(handle)?.address, false)
    }

    /// One end of a copy of `extent` bytes, rows and slices.
    pub fn side(handle: Handle, origin: [usize; 3], extent: [usize; 3]) -> Result<Side> {
        let Self { layout, address, .. } = Self::get(handle)?;
        let whole = layout.extent();
        if (0..3).any(|axis| origin[axis].saturating_add(extent[axis]) > whole[axis]) {
            fail!(
                InvalidValue,
                "{extent:?} bytes, rows and slices from {origin:?} run past the array's {whole:?}"
            );
        }
        let [pitch, height, _] = whole;
        Ok(Side { origin, pitch, height, ..Side::linear(address, Location::Array(handle)) })
    }
}

impl Mipmap {
    /// `count` is clamped to the levels that the shape has.
    pub fn create(layout: Layout, count: u32) -> Result<Handle> {
        layout.check(true)?;
        let context = Context::current()?;
        let layouts = (0..count.clamp(1, layout.level_count())).map(|level| layout.level(level));
        let room = |it: Layout| it.bytes().next_multiple_of(ALLOCATION_ALIGNMENT);
        let mut address = memory::allocate(layouts.clone().map(room).sum(), Kind::Device)?;
        let mut levels = Vec::new();
        for layout in layouts {
            levels.push(Array { layout, address, is_level: true });
            address += room(layout) as u64;
        }
        let handles = levels.iter().map(|&level| context.objects.add(level)).collect();
        Ok(context.objects.add(Self { handles, levels }))
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        driver::get().and_then(|_| objects::get(handle))
    }

    pub fn level(&self, level: u32) -> Result<Handle> {
        let Some(&array) = self.handles.get(level as usize) else {
            fail!(InvalidValue, "there is no level {level}: the count is {}", self.handles.len());
        };
        Ok(array)
    }

    pub fn destroy(handle: Handle) -> Result<()> {
        let mipmap = driver::get().and_then(|_| objects::remove::<Self>(handle))?;
        mipmap.handles.iter().copied().for_each(objects::discard::<Array>);
        memory::free(mipmap.levels[0].address, false)
    }
}
