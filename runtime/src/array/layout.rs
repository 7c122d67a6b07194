//! The format and the shape of an array, and their limits, which are those of NVIDIA's GPUs.

use crate::{Result, fail};
pub use anywarp_contract::texture::Format as Encoding;
use anywarp_contract::texture::Geometry;

pub const MAX_2D: [usize; 2] = [131072, 65536];
pub const MAX_3D: [[usize; 3]; 2] = [[16384; 3], [8192, 8192, 32768]];
/// For layers, faces, mipmaps, gathers, and surfaces of one dimension.
pub const MAX_SIDE: usize = 32768;
pub const MAX_LAYERS: usize = 2048;
pub const MAX_CUBES: usize = 2046;

/// The width and the height of a compressed block.
pub const BLOCK_SIDE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub encoding: Encoding,
    pub channels: u32,
    /// These two hold whatever a sampler says.
    pub normalized: bool,
    pub srgb: bool,
}

impl Format {
    pub const fn plain(encoding: Encoding, channels: u32) -> Self {
        Self { encoding, channels, normalized: false, srgb: false }
    }

    /// Of a texel, or of a compressed block.
    pub fn element_bytes(self) -> usize {
        use Encoding::*;
        let channels = self.channels as usize;
        match self.encoding {
            U8 | S8 => channels,
            U16 | S16 | F16 => 2 * channels,
            U32 | S32 | F32 => 4 * channels,
            Unorm1010102 => 4,
            Bc1 | Bc4 | Bc4Signed => 8,
            Bc2 | Bc3 | Bc5 | Bc5Signed | Bc6h | Bc6hSigned | Bc7 => 16,
        }
    }

    pub fn is_compressed(self) -> bool {
        use Encoding::*;
        !matches!(self.encoding, U8 | S8 | U16 | S16 | F16 | U32 | S32 | F32 | Unorm1010102)
    }
}

#[derive(Clone, Copy)]
pub struct Layout {
    /// The width, the height and the depth, in texels. An unused dimension is 0.
    pub size: [usize; 3],
    pub format: Format,
    /// With either of these the depth counts layers or faces, which every level has in full.
    pub layered: bool,
    pub cubemap: bool,
    pub for_surfaces: bool,
    pub for_gathers: bool,
}

impl Layout {
    pub(crate) fn geometry(&self) -> Geometry {
        match (self.cubemap, self.layered, self.size) {
            (true, true, _) => Geometry::LayeredCube,
            (true, false, _) => Geometry::Cube,
            (_, true, [_, 0, _]) => Geometry::Layered1D,
            (_, true, _) => Geometry::Layered2D,
            (_, _, [_, 0, _]) => Geometry::D1,
            (_, _, [_, _, 0]) => Geometry::D2,
            _ => Geometry::D3,
        }
    }

    /// In bytes, rows and slices. A compressed row is one of blocks.
    pub(crate) fn extent(&self) -> [usize; 3] {
        let [width, height, depth] = self.size.map(|length| length.max(1));
        let side = if self.format.is_compressed() { BLOCK_SIDE } else { 1 };
        [width.div_ceil(side) * self.format.element_bytes(), height.div_ceil(side), depth]
    }

    pub(super) fn bytes(&self) -> usize {
        self.extent().into_iter().product()
    }

    pub(crate) fn level(self, level: u32) -> Self {
        let mut size = self.size.map(|length| (length >> level).max(length.min(1)));
        if self.layered || self.cubemap {
            size[2] = self.size[2];
        }
        Self { size, ..self }
    }

    pub(super) fn level_count(&self) -> u32 {
        let shrinking = &self.size[..if self.layered || self.cubemap { 2 } else { 3 }];
        1 + shrinking.iter().fold(1, |longest, &length| length.max(longest)).ilog2()
    }

    pub(super) fn check(&self, is_mipmapped: bool) -> Result<()> {
        let (size @ [width, height, depth], geometry) = (self.size, self.geometry());
        let depth_suits = if self.layered { depth != 0 } else { height != 0 || depth == 0 };
        if width == 0 || !depth_suits {
            fail!(InvalidValue, "an array cannot have the shape {width}x{height}x{depth}");
        }
        let has_faces = depth == 6 || (self.layered && depth.is_multiple_of(6));
        if self.cubemap && !(has_faces && width == height) {
            fail!(InvalidValue, "a cubemap has six square faces");
        }
        if self.for_gathers && geometry != Geometry::D2 {
            fail!(InvalidValue, "only an array of two dimensions can be for gathering");
        }
        let is_narrow = is_mipmapped || self.for_gathers || (self.for_surfaces && height == 0);
        let limits: &[[usize; 3]] = match geometry {
            _ if self.cubemap => &[[MAX_SIDE, MAX_SIDE, 6 * MAX_CUBES]],
            _ if self.layered => &[[MAX_SIDE, MAX_SIDE, MAX_LAYERS]],
            Geometry::D3 => &MAX_3D,
            _ if is_narrow => &[[MAX_SIDE, MAX_SIDE, 0]],
            _ => &[[MAX_2D[0], MAX_2D[1], 0]],
        };
        if !limits.iter().any(|limit| size.iter().zip(limit).all(|(length, most)| length <= most)) {
            fail!(
                InvalidValue,
                "an array of {width}x{height}x{depth} is beyond the limits {limits:?}"
            );
        }
        Ok(())
    }
}
