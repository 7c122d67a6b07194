//! `cp.async.bulk` without a tensor map, and `st.bulk`. The thread copies at once, so no wait has anything to do.

use super::Parser;
use super::builder::{Builder, Edge};
use super::memory::{Address, Spelled};
use super::operands::Fit;
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::IntegerOp::{Add, And, Compare, Shl, Shr};
use crate::ir::Operand::Imm;
use crate::ir::*;
use crate::syntax::Type;

/// Sizes and addresses are multiples of this.
const PIECE_BYTES: u64 = 16;

/// A piece's mask has a bit for each byte that is copied.
const WHOLE: Operand = Imm(0xffff);

/// Which bytes are copied.
#[derive(Clone, Copy)]
enum Bytes {
    All,
    /// Those of this mask, in each piece.
    Masked(Operand),
    /// All but so many at the start and at the end, which may lie outside the source.
    Trimmed([Operand; 2]),
}

impl Parser<'_, '_> {
    pub(super) fn bulk_copy(&mut self) -> Result<()> {
        if self.modifiers.flag("relaxed") {
            return Err(unsupported!("`cp` with `.bulk` and `.relaxed` is not supported"));
        }
        self.modifiers.require("async")?;
        if self.modifiers.flag("reduce") {
            return self.bulk_reduce();
        }
        if self.modifiers.flag("wait_group") {
            self.modifiers.flag("read");
            return self.wait_group();
        }
        if self.modifiers.flag("commit_group") {
            return Ok(());
        }
        if self.modifiers.flag("prefetch") {
            self.cache_hint("prefetch")?;
            self.src(Type::U32)?;
            return self.skip_cache_hints();
        }
        self.modifiers.flag("weak");
        let spaces = [self.spelled_space(), self.spelled_space()];
        let signals = match spaces {
            [Spelled::Space(Space::Shared), Spelled::Space(Space::Global | Space::Shared)] => true,
            [Spelled::Space(Space::Global), Spelled::Space(Space::Shared)] => false,
            _ => return Err(invalid!("it cannot copy between these state spaces")),
        };
        self.modifiers.require(if signals {
            "mbarrier::complete_tx::bytes"
        } else {
            "bulk_group"
        })?;
        let (to, from) = (self.address(spaces[0])?, self.address(spaces[1])?);
        let (size, mut bytes) = (self.bulk_size()?, Bytes::All);
        if !signals {
            self.skip_cache_hints()?;
            if self.modifiers.flag("cp_mask") {
                let mask = self.src(Type::bits(Width::B16))?;
                bytes = Bytes::Masked(self.code.resize(mask, Width::B16, Width::B32)?);
            }
            return bytes.copy(&mut self.code, &to, &from, size);
        }
        if self.modifiers.flag("ignore_oob") {
            bytes = Bytes::Trimmed(self.srcs([Type::U32; 2])?);
        }
        let barrier = self.address(spaces[0])?;
        self.for_each_receiver(Imm(1), [to, barrier], |parser, wants, [to, barrier]| {
            let skip = parser.code.branch(wants, false);
            bytes.copy(&mut parser.code, to, &from, size)?;
            parser.complete_copy(barrier, size)?;
            parser.code.land(skip);
            Ok(())
        })?;
        self.skip_cache_hints()
    }

    pub(super) fn bulk_size(&mut self) -> Result<Operand> {
        let size = self.src(Type::U32)?;
        ensure!(
            size.imm().is_none_or(|size| size % PIECE_BYTES == 0),
            "the size is a multiple of {PIECE_BYTES}"
        );
        Ok(size)
    }

    /// Reads the mask of a multicast, and has `copy` built for each block of the cluster. That gets
    /// whether the block receives, and these shared addresses in it. Without a mask it gets them as they are.
    pub(super) fn for_each_receiver(
        &mut self,
        wants: Operand,
        addresses: [Address; 2],
        copy: impl FnOnce(&mut Self, Operand, &[Address; 2]) -> Result<()>,
    ) -> Result<()> {
        if !self.modifiers.flag("multicast::cluster") {
            return copy(self, wants, &addresses);
        }
        let mask = self.src(Type::bits(Width::B16))?;
        let mask = self.code.resize(mask, Width::B16, Width::B32)?;
        let mask = self.code.select(Width::B32, wants, mask, Imm(0))?;
        self.for_each_block(mask, addresses, copy)
    }

    /// The same for the blocks of a `mask` of ranks.
    pub(super) fn for_each_block(
        &mut self,
        mask: Operand,
        addresses: [Address; 2],
        copy: impl FnOnce(&mut Self, Operand, &[Address; 2]) -> Result<()>,
    ) -> Result<()> {
        let blocks = self.cluster_ranks()?[1];
        let each = self.code.begin_loop(blocks)?;
        let receives = self.code.has_bit(mask, each.index.into())?;
        let [to, barrier] = addresses.map(|address| {
            let own = match address.space {
                Space::Shared => address.base,
                _ => self.code.compute(MemoryOp::FromGeneric(Space::Shared), &[address.base])?,
            };
            let own = self.displace(own, address.offset, Width::B32)?;
            let base = self.of_cluster(ClusterOp::Map, &[own, each.index.into()])?;
            Result::Ok(Address { space: Space::Shared, base, offset: 0 })
        });
        copy(self, receives, &[to?, barrier?])?;
        self.code.end_loop(each, 1)
    }

    /// `st.bulk`, which can only store zeros.
    pub(super) fn bulk_store(&mut self) -> Result<()> {
        const WORD: Type = Type::bits(Width::B64);
        self.modifiers.flag("weak");
        let spelled = self.spelled_space();
        let to = self.address(spelled)?;
        self.next_operand()?;
        let size = self.source_value(Type::B32, Fit::OrWider)?;
        ensure!(size.imm().is_none_or(|size| size % 8 == 0), "the size is a multiple of 8");
        ensure!(self.src(Type::U64)? == Imm(0), "the value is 0");
        self.code.count_up(size, 8, |code, start| {
            let address = code.advanced(&to, start)?;
            code.emit(
                MemoryOp::Store(to.access(WORD, 1, Consistency::Weak)),
                &[],
                &[address, Imm(0)],
            )
        })
    }
}

impl Bytes {
    fn copy(self, code: &mut Builder, to: &Address, from: &Address, size: Operand) -> Result<()> {
        code.count_up(size, PIECE_BYTES, |code, start| {
            let mask = self.mask(code, start, size)?;
            code.copy_piece(to, from, start, mask)
        })
    }

    /// The mask of the piece at `start`.
    fn mask(self, code: &mut Builder, start: Operand, size: Operand) -> Result<Operand> {
        let [left, right] = match self {
            Self::All => return Ok(WHOLE),
            Self::Masked(mask) => return Ok(mask),
            Self::Trimmed(ends) => ends,
        };
        let end = code.u32(Add, start, Imm(PIECE_BYTES))?;
        let mut trimmed = |shift, count, [a, b]: [Operand; 2]| {
            let (applies, rest) =
                (code.u32(Compare(Relation::Eq), a, b)?, code.u32(shift, WHOLE, count)?);
            code.select(Width::B32, applies, rest, WHOLE)
        };
        let (first, last) =
            (trimmed(Shl, left, [start, Imm(0)])?, trimmed(Shr, right, [end, size])?);
        code.u32(And, first, last)
    }
}

/// A loop whose body is being built.
struct Loop {
    index: Reg,
    top: BlockId,
    done: Edge,
}

impl Builder {
    fn begin_loop(&mut self, end: Operand) -> Result<Loop> {
        let index = self.register(Width::B32);
        self.copy(index, Imm(0))?;
        let top = self.label_here();
        let remains = self.u32(Compare(Relation::Lt), index.into(), end)?;
        Ok(Loop { index, top, done: self.branch(remains, false) })
    }

    fn end_loop(&mut self, Loop { index, top, done }: Loop, step: u64) -> Result<()> {
        self.emit((Add, IntType::U32), &[index], &[index.into(), Imm(step)])?;
        let again = self.jump();
        self.connect(again, top);
        self.land(done);
        Ok(())
    }

    /// A loop over the multiples of `step` below `end`.
    fn count_up(
        &mut self,
        end: Operand,
        step: u64,
        body: impl FnOnce(&mut Self, Operand) -> Result<()>,
    ) -> Result<()> {
        let each = self.begin_loop(end)?;
        body(self, each.index.into())?;
        self.end_loop(each, step)
    }

    fn has_bit(&mut self, mask: Operand, index: Operand) -> Result<Operand> {
        let shifted = self.u32(Shr, mask, index)?;
        let bit = self.u32(And, shifted, Imm(1))?;
        self.u32(Compare(Relation::Ne), bit, Imm(0))
    }

    fn advanced(&mut self, address: &Address, distance: Operand) -> Result<Operand> {
        let width = address.space.address_width();
        let distance = self.resize(distance, Width::B32, width)?;
        self.compute((Add, IntType::unsigned(width)), &[address.base, distance])
    }

    pub(super) fn copy_pieces(
        &mut self,
        to: &Address,
        from: &Address,
        size: Operand,
    ) -> Result<()> {
        Bytes::All.copy(self, to, from, size)
    }

    fn copy_piece(
        &mut self,
        to: &Address,
        from: &Address,
        start: Operand,
        mask: Operand,
    ) -> Result<()> {
        if mask == WHOLE {
            return self.copy_at(to, from, start, Width::B32, 4);
        }
        let is_whole = self.u32(Compare(Relation::Eq), mask, WHOLE)?;
        let partial = self.branch(is_whole, false);
        self.copy_piece(to, from, start, WHOLE)?;
        let done = self.jump();
        self.land(partial);
        self.count_up(Imm(PIECE_BYTES), 1, |code, index| {
            let is_wanted = code.has_bit(mask, index)?;
            let skip = code.branch(is_wanted, false);
            let distance = code.u32(Add, start, index)?;
            code.copy_at(to, from, distance, Width::B8, 1)?;
            code.land(skip);
            Ok(())
        })?;
        self.land(done);
        Ok(())
    }

    /// Copies one vector, `distance` bytes after both addresses.
    fn copy_at(
        &mut self,
        to: &Address,
        from: &Address,
        distance: Operand,
        width: Width,
        count: u8,
    ) -> Result<()> {
        let (destination, source) = (self.advanced(to, distance)?, self.advanced(from, distance)?);
        let access =
            |address: &Address| address.access(Type::bits(width), count, Consistency::Weak);
        let values: Vec<Reg> = (0..count).map(|_| self.register(width)).collect();
        self.emit(MemoryOp::Load(access(from)), &values, &[source])?;
        let src: Vec<Operand> =
            [destination].into_iter().chain(values.into_iter().map(Into::into)).collect();
        self.emit(MemoryOp::Store(access(to)), &[], &src)
    }
}
