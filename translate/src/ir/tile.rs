//! The steps of a matrix product on the CPU, which works on operands in memory. See `cpu::tiles`.

use super::{MatrixType, Product, Signature, Space, Width};
use smallvec::smallvec;

/// The bytes of one register of a warp.
pub const REGISTER_BYTES: u32 = 128;

/// Every accumulator has room for so many.
pub const ACCUMULATOR_REGISTERS: u32 = 4;

/// The first operands are constants that name [slots](Self::slots) of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TileOp {
    /// `pack(slot, ...)` lays out a factor for the kernel. Each of its tiles has a source.
    Pack { factor: Factor, sources: [Source; 4] },
    /// `multiply(accumulator, a, b)`. Unless it `adds`, the accumulator counts as zero.
    Multiply { kernel: TileKernel, adds: bool },
    /// `put(slot, index, value)`, in a slot of so many registers.
    Put { registers: u32 },
    /// `value = get(slot, index)`.
    Get { registers: u32 },
    /// `trip = repeat()` starts a loop within its block. Only slots carry values round it or out of it.
    Repeat,
    /// Ends that loop.
    Again { trips: u32 },
}

/// A product of 8 columns, and the arithmetic that does it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TileKernel {
    pub product: Product,
    pub term: Term,
}

/// What a 32-bit lane of a packed factor holds, which is what one instruction multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    Float,
    FourBytes,
    TwoShorts,
    TwoBfloats,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Factor {
    pub kernel: TileKernel,
    pub is_a: bool,
}

/// Where a tile comes from. An address is followed by a constant offset of 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The factor has fewer tiles.
    Absent,
    Register,
    /// As this tile of an `ldmatrix`.
    Rows {
        tile: u8,
        transposed: bool,
    },
    /// Each lane's address is that of its word, and each four lanes' words make a row.
    Words(Space),
    /// Each lane has an address for each half of its word, and the tile lies transposed.
    Halves(Space),
}

impl Source {
    pub fn operands(self) -> Vec<Width> {
        match self {
            Self::Absent => vec![],
            Self::Register => vec![Width::B32],
            Self::Rows { .. } => vec![Width::B32, Width::B64],
            Self::Words(space) => vec![space.address_width(), Width::B64],
            Self::Halves(space) => [space.address_width(), Width::B64].repeat(2),
        }
    }
}

impl TileKernel {
    /// How many tiles A has from top to bottom, and along `k`.
    pub fn tiles(self) -> (u32, u32) {
        (u32::from(self.product.m / 8), self.product.registers()[1] as u32)
    }

    pub fn terms_per_word(self) -> u32 {
        match self.term {
            Term::Float => self.product.a.per_register(),
            Term::TwoShorts => 2,
            Term::FourBytes | Term::TwoBfloats => 1,
        }
    }

    /// VNNI multiplies unsigned bytes by signed ones, so B may have to be moved by 128.
    pub fn flips_b(self) -> bool {
        self.term == Term::FourBytes && self.product.a == self.product.b
    }
}

impl Factor {
    pub fn ty(self) -> MatrixType {
        if self.is_a { self.kernel.product.a } else { self.kernel.product.b }
    }

    /// How many registers its terms fill. Two more follow, for what else the kernel must know of it.
    pub fn registers(self) -> u32 {
        let (down, depth) = self.kernel.tiles();
        self.kernel.terms_per_word() * depth * if self.is_a { down } else { 1 }
    }
}

impl TileOp {
    /// The sizes of the slots that it names.
    pub fn slots(self) -> Vec<u32> {
        let packed = |factor: Factor| (factor.registers() + 2) * REGISTER_BYTES;

        match self {
            Self::Pack { factor, .. } => vec![packed(factor)],
            Self::Multiply { kernel, .. } => {
                let [a, b] = [true, false].map(|is_a| packed(Factor { kernel, is_a }));
                vec![ACCUMULATOR_REGISTERS * REGISTER_BYTES, a, b]
            }
            Self::Put { registers } | Self::Get { registers } => vec![registers * REGISTER_BYTES],
            Self::Repeat | Self::Again { .. } => vec![],
        }
    }

    pub fn signature(self) -> Signature {
        use Width::B32;
        match self {
            Self::Pack { sources, .. } => {
                let tiles = sources.into_iter().flat_map(Source::operands);
                Signature { dst: smallvec![], src: [B32].into_iter().chain(tiles).collect() }
            }
            Self::Multiply { .. } | Self::Put { .. } => Signature::new(&[], &[B32; 3]),
            Self::Get { .. } => Signature::new(&[B32], &[B32; 2]),
            Self::Repeat => Signature::new(&[B32], &[]),
            Self::Again { .. } => Signature::new(&[], &[]),
        }
    }
}
