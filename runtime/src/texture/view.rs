//! Resource views: some levels and layers of an array, perhaps in another format.

use crate::array::{Array, BLOCK_SIDE, Encoding, Format, Layout};
use crate::{Result, fail};

#[derive(Clone, Copy)]
pub struct View {
    /// `None` keeps the array's.
    pub format: Option<Format>,
    pub size: [usize; 3],
    /// The first and the last. A layer of a cubemap has six faces.
    pub levels: [u32; 2],
    pub layers: [u32; 2],
}

impl View {
    /// The levels as the view shows them.
    pub(super) fn of(&self, levels: &[Array]) -> Result<Vec<Array>> {
        let whole = levels[0].layout;
        let format = self.format_over(whole.format)?;
        let scale = if format.is_compressed() { BLOCK_SIDE } else { 1 };
        let scaled = |[width, height, depth]: [usize; 3]| [scale * width, scale * height, depth];
        let (given, wanted) = (self.size, scaled(whole.size));
        if given.map(|length| length.max(1)) != wanted.map(|length| length.max(1)) {
            fail!(InvalidValue, "the view's size is {given:?}, but must be {wanted:?}");
        }
        let faces = if whole.cubemap { 6 } else { 1 };
        let layer_count = if whole.layered { whole.size[2] / faces } else { 1 };
        let (first_layer, layers) = part("layers", self.layers, layer_count)?;
        let (first_level, count) = part("levels", self.levels, levels.len())?;

        let mut top = Layout { format, size: scaled(levels[first_level].layout.size), ..whole };
        if whole.layered {
            top.size[2] = layers * faces;
        }
        let mut shown = levels[first_level..][..count].to_vec();
        for (index, level) in (0..).zip(&mut shown) {
            let [row_bytes, rows, _] = level.layout.extent();
            level.layout = top.level(index);
            level.address += (first_layer * faces * rows * row_bytes) as u64;
            // Halving 3 blocks leaves one, where halving their 12 texels needs two.
            if level.layout.extent()[..2] != [row_bytes, rows] {
                fail!(NotSupported, "the view's level {index} has more blocks than the array's");
            }
        }
        Ok(shown)
    }

    fn format_over(&self, own: Format) -> Result<Format> {
        if own.is_compressed() {
            fail!(InvalidValue, "a compressed array cannot have a resource view");
        }
        let format = self.format.unwrap_or(own);
        let (bytes, own_bytes) = (format.element_bytes(), own.element_bytes());
        if bytes != own_bytes {
            fail!(InvalidValue, "the view's elements have {bytes} bytes, the array's {own_bytes}");
        }
        if format.is_compressed() && own.encoding != Encoding::U32 {
            fail!(InvalidValue, "a compressed view needs an array of unsigned 32-bit integers");
        }
        Ok(format)
    }
}

/// The first and the count.
fn part(what: &str, [first, last]: [u32; 2], all: usize) -> Result<(usize, usize)> {
    if first > last || last as usize >= all {
        fail!(InvalidValue, "the view has {what} {first} to {last}, but the array has {all}");
    }
    Ok((first as usize, (last - first) as usize + 1))
}
