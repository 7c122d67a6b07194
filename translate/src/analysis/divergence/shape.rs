//! How a value differs from lane to lane.
//!
//! Most indices are a number that is unknown but shared, plus a known constant for each lane. The
//! CPU keeps such a value as one scalar. In a block that is 16 threads wide, for instance:
//!
//! ```text
//! threadIdx.x             one part, a constant     offsets 0..15, 0..15
//! threadIdx.y * stride    two parts                offsets all 0
//! their sum               two parts                offsets 0..15, 0..15
//! ```

use crate::ir::{WARP_SIZE, Width};
use std::fmt;
use std::rc::Rc;

pub const LANES: usize = WARP_SIZE as usize;

/// The numbers of equal parts into which a warp can be divided, each with a scalar of its own.
pub const DIVISIONS: [usize; 3] = [1, 2, 4];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    Affine(Rc<Affine>),
    /// Anything: held as a vector.
    Varying,
}

/// A value that is `base + offsets[lane]`, with one unknown base for each part of the warp.
///
/// At run time it is held as the value of each part's first lane, whether that lane is on or not.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Affine {
    pub width: Width,
    pub parts: usize,
    /// How many of the base's low bits are zero. If all are, the value is a constant.
    pub zeros: u32,
    pub offsets: [u64; LANES],
    pub wraps: Vec<Wrap>,
}

/// A 32-bit index that was widened and scaled into a 64-bit value. PTX does not promise that it
/// stays clear of overflow from one lane to the next; where it does not, the value is off by
/// `scale << 32`. The index is kept beside the value, so that an access can check.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wrap {
    pub signed: bool,
    pub scale: u64,
    pub offsets: [i64; LANES],
}

/// The first lane of `lane`'s part.
pub fn leader(lane: usize, parts: usize) -> usize {
    lane - lane % (LANES / parts)
}

/// The first lane of each part.
pub fn leaders(parts: usize) -> impl Iterator<Item = usize> {
    (0..LANES).step_by(LANES / parts)
}

pub fn same_within<T: PartialEq>(parts: usize, value: impl Fn(usize) -> T) -> bool {
    (0..LANES).all(|lane| value(lane) == value(leader(lane, parts)))
}

impl Shape {
    pub fn affine(&self) -> Option<&Affine> {
        match self {
            Self::Affine(affine) => Some(affine),
            Self::Varying => None,
        }
    }

    pub fn is_uniform(&self) -> bool {
        self.affine().is_some_and(|affine| affine.is_uniform_in(1))
    }

    /// The most exact shape that can hold either.
    pub fn meet(&self, other: &Self) -> Self {
        self.affine().zip(other.affine()).and_then(|(a, b)| a.meet(b, 1)).into()
    }
}

impl From<Option<Affine>> for Shape {
    fn from(affine: Option<Affine>) -> Self {
        affine.map_or(Self::Varying, |affine| Self::Affine(Rc::new(affine)))
    }
}

impl Affine {
    pub fn new(width: Width, parts: usize, zeros: u32, offset: impl Fn(usize) -> u64) -> Self {
        let zeros = zeros.min(width.bits());
        let parts = if zeros == width.bits() { 1 } else { parts };
        Self {
            width,
            parts,
            zeros,
            offsets: std::array::from_fn(|lane| offset(lane) & width.mask()),
            wraps: Vec::new(),
        }
    }

    pub fn constant(width: Width, value: impl Fn(usize) -> u64) -> Self {
        Self::new(width, 1, width.bits(), value)
    }

    pub fn uniform(width: Width, parts: usize) -> Self {
        Self::new(width, parts, 0, |_| 0)
    }

    pub fn is_constant(&self) -> bool {
        self.zeros == self.width.bits()
    }

    /// The value, if it is the same constant in every lane.
    pub fn number(&self) -> Option<u64> {
        (self.is_constant() && self.is_uniform_in(1)).then_some(self.offsets[0])
    }

    /// How many scalars hold it.
    pub fn scalars(&self) -> usize {
        if self.is_constant() { 0 } else { self.parts * (1 + self.wraps.len()) }
    }

    /// How much more `lane` holds than `from` in the same part, wraps aside.
    pub fn distance(&self, from: usize, lane: usize) -> i64 {
        self.width.sign_extend(self.offsets[lane].wrapping_sub(self.offsets[from]))
    }

    /// Just what it takes to get every lane from the scalars.
    pub fn pattern(&self) -> Self {
        if self.is_constant() {
            return self.clone();
        }
        let offset = |lane| self.distance(leader(lane, self.parts), lane) as u64;
        Self { wraps: self.wraps.clone(), ..Self::new(self.width, self.parts, 0, offset) }
    }

    pub fn is_uniform_in(&self, parts: usize) -> bool {
        self.is_uniform_above(0, parts)
    }

    /// Whether, within each part, lanes differ only in their low `bits`, which are known.
    pub fn is_uniform_above(&self, bits: u32, parts: usize) -> bool {
        bits <= self.zeros
            && parts >= self.parts
            && same_within(parts, |lane| self.offsets[lane].unbounded_shr(bits))
            && self.wraps.iter().all(|wrap| same_within(parts, |lane| wrap.offsets[lane]))
    }

    /// A lane's low `bits`, for no more than `zeros` of them.
    pub fn low(&self, bits: u32, lane: usize) -> u64 {
        self.offsets[lane] & !u64::MAX.unbounded_shl(bits)
    }

    /// How many low bits are zero in every lane.
    pub fn trailing_zeros(&self) -> u32 {
        self.offsets.iter().fold(self.zeros, |zeros, offset| zeros.min(offset.trailing_zeros()))
    }

    /// `self`, made loose enough to hold `other` too, in at least `parts` parts.
    pub fn meet(&self, other: &Self, parts: usize) -> Option<Self> {
        let difference =
            |lane: usize| self.offsets[lane].wrapping_sub(other.offsets[lane]) & self.width.mask();
        let alike = |parts: usize| {
            let same_wrap = |(a, b): (&Wrap, &Wrap)| {
                (a.signed, a.scale) == (b.signed, b.scale)
                    && same_within(parts, |lane| a.offsets[lane] - b.offsets[lane])
            };
            same_within(parts, difference)
                && self.wraps.len() == other.wraps.len()
                && self.wraps.iter().zip(&other.wraps).all(same_wrap)
        };
        let least = parts.max(self.parts).max(other.parts);
        let parts = DIVISIONS.into_iter().find(|&parts| parts >= least && alike(parts))?;
        let zeros = (0..LANES).fold(self.zeros.min(other.zeros), |zeros, lane| {
            zeros.min(difference(lane).trailing_zeros())
        });
        Some(Self {
            wraps: self.wraps.clone(),
            ..Self::new(self.width, parts, zeros, |lane| self.offsets[lane])
        })
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(affine) = self.affine() else { return write!(out, "varying") };
        let offsets = affine.offsets.map(|offset| affine.width.sign_extend(offset));
        let shown = if affine.is_uniform_in(affine.parts) { 1 } else { LANES };
        write!(
            out,
            "{} parts, {} zeros, {} wraps, {:?}",
            affine.parts,
            affine.zeros,
            affine.wraps.len(),
            &offsets[..shown]
        )
    }
}
