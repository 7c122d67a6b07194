//! CUDA arrays, as packed device memory with a shape. Copies reach them; kernels cannot, since
//! there are no textures or surfaces.

use crate::memory::{self, Kind, Location, Side};
use crate::objects::{self, Object};
use crate::{Context, Handle, Result, driver, fail};

#[derive(Clone, Copy)]
pub struct Layout {
    /// The width in elements, the height and the depth. An unused dimension is 0.
    pub size: [usize; 3],
    pub element_bytes: usize,
    /// Whether the depth counts layers or faces, which every level of a mipmap has in full.
    pub layered: bool,
    /// The format, the channels and the flags, which are only reported back.
    pub labels: [u32; 3],
}

#[derive(Clone, Copy)]
pub struct Array {
    pub layout: Layout,
    address: u64,
    /// A level goes with its mipmapped array.
    is_level: bool,
}

/// The handles of its levels.
struct Mipmap(Vec<Handle>);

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

impl Layout {
    /// In bytes, rows and slices.
    fn extent(&self) -> [usize; 3] {
        let [width, height, depth] = self.size;
        [width.saturating_mul(self.element_bytes), height.max(1), depth.max(1)]
    }

    fn level(self, level: u32) -> Self {
        let mut size = self.size.map(|length| (length >> level).max(length.min(1)));
        if self.layered {
            size[2] = self.size[2];
        }
        Self { size, ..self }
    }
}

impl Array {
    pub fn create(layout: Layout) -> Result<Handle> {
        Self::allocate(layout, false)
    }

    fn allocate(layout: Layout, is_level: bool) -> Result<Handle> {
        let [width, height, depth] = layout.size;
        let depth_suits = if layout.layered { depth != 0 } else { height != 0 || depth == 0 };
        if width == 0 || !depth_suits {
            fail!(InvalidValue, "an array cannot have the shape {width}x{height}x{depth}");
        }
        let context = Context::current()?;
        let bytes = layout.extent().into_iter().fold(1, usize::saturating_mul);
        let address = memory::allocate(bytes, Kind::Device)?;
        Ok(context.objects.add(Self { layout, address, is_level }))
    }

    pub fn get(handle: Handle) -> Result<Self> {
        driver::get().and_then(|_| objects::copy(handle))
    }

    pub fn destroy(handle: Handle) -> Result<()> {
        if Self::get(handle)?.is_level {
            fail!(InvalidValue, "the array is a level of a mipmapped array: destroy that instead");
        }
        free(&[handle])
    }

    /// One end of a copy of `extent` bytes, rows and slices.
    pub fn side(&self, origin: [usize; 3], extent: [usize; 3]) -> Result<Side> {
        let whole = self.layout.extent();
        if (0..3).any(|axis| origin[axis].saturating_add(extent[axis]) > whole[axis]) {
            fail!(
                InvalidValue,
                "{extent:?} bytes, rows and slices from {origin:?} run past the array's {whole:?}"
            );
        }
        let [pitch, height, _] = whole;
        Ok(Side { origin, pitch, height, ..Side::linear(self.address, Location::Device) })
    }
}

/// Frees them all, even if the context has a sticky error to report.
fn free(arrays: &[Handle]) -> Result<()> {
    let free = |&handle| memory::free(objects::remove::<Array>(handle)?.address, false);
    arrays.iter().map(free).collect::<Vec<_>>().into_iter().collect()
}

/// `levels` is clamped to those that the shape has.
pub fn create_mipmap(layout: Layout, levels: u32) -> Result<Handle> {
    let shrinking = &layout.size[..if layout.layered { 2 } else { 3 }];
    let most = 1 + shrinking.iter().fold(1, |longest, &length| length.max(longest)).ilog2();
    let mut arrays = Vec::new();
    for level in 0..levels.clamp(1, most) {
        match Array::allocate(layout.level(level), true) {
            Ok(array) => arrays.push(array),
            Err(error) => return free(&arrays).and(Err(error)),
        }
    }
    Ok(Context::current()?.objects.add(Mipmap(arrays)))
}

pub fn mipmap_level(mipmap: Handle, level: u32) -> Result<Handle> {
    let levels = &driver::get().and_then(|_| objects::get::<Mipmap>(mipmap))?.0;
    match levels.get(level as usize) {
        Some(&array) => Ok(array),
        None => fail!(InvalidValue, "there is no level {level}: the count is {}", levels.len()),
    }
}

pub fn destroy_mipmap(mipmap: Handle) -> Result<()> {
    free(&driver::get().and_then(|_| objects::remove::<Mipmap>(mipmap))?.0)
}
