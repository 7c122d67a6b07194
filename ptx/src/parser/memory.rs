//! Addresses, loads, stores, fences and cache hints.

use super::Parser;
use super::operands::{Fit, Named, undeclared};
use super::wide_atomic::{WideAccess, atomicity};
use crate::Global;
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::*;
use crate::module::link::Place;
use crate::syntax::Type;

/// A state space as an instruction spells it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spelled {
    Space(Space),
    /// Plain `.param` or `.param::func`, which may also mean a device function's or a call's.
    AnyParam,
}

pub(super) struct Address {
    pub space: Space,
    pub base: Operand,
    pub offset: i64,
}

impl Address {
    pub fn access(&self, ty: Type, count: u8, consistency: Consistency) -> Access {
        let Self { space, offset, .. } = *self;
        // No other thread can write these.
        let private = matches!(space, Space::Local | Space::Const | Space::Param);
        let consistency = if private { Consistency::Weak } else { consistency };
        Access { space, offset, width: ty.width, count, consistency }
    }
}

/// Eviction priorities and prefetch sizes, which no program can observe.
fn is_cache_hint(name: &str) -> bool {
    let Some(hint) = name.strip_prefix("L1::").or_else(|| name.strip_prefix("L2::")) else {
        return false;
    };
    matches!(hint, "evict_normal" | "evict_unchanged" | "evict_first" | "evict_last")
        || matches!(name, "L1::no_allocate" | "L2::64B" | "L2::128B" | "L2::256B")
}

impl Parser<'_, '_> {
    pub(super) fn spelled_space(&mut self) -> Spelled {
        let spelled = self.modifiers.pick(|name| {
            Some(Spelled::Space(match name {
                "global" => Space::Global,
                // An address says whose shared memory it lies in.
                "shared" | "shared::cta" | "shared::cluster" => Space::Shared,
                "local" => Space::Local,
                "const" => Space::Const,
                "param::entry" => Space::Param,
                "param" | "param::func" => return Some(Spelled::AnyParam),
                _ => return None,
            }))
        });
        spelled.unwrap_or(Spelled::Space(Space::Generic))
    }

    /// The space of `cvta` and `isspacep`, where `.param` means the kernel's.
    fn window(&mut self) -> Result<Space> {
        match self.spelled_space() {
            Spelled::Space(Space::Generic) => Err(invalid!("it needs a state space")),
            Spelled::Space(space) => Ok(space),
            Spelled::AnyParam => Ok(Space::Param),
        }
    }

    /// A cluster is never more than the device, so the wider scope is right for it.
    pub(super) fn scope(&mut self) -> Option<Scope> {
        use Scope::*;
        self.modifiers.choice(&[
            ("cta", Block),
            ("cluster", Device),
            ("gpu", Device),
            ("sys", System),
        ])
    }

    pub(super) fn ordering(&mut self) -> Option<Ordering> {
        use Ordering::*;
        self.modifiers.choice(&[
            ("relaxed", Relaxed),
            ("acquire", Acquire),
            ("release", Release),
            ("acq_rel", AcquireRelease),
        ])
    }

    pub(super) fn locate(&mut self, place: Place) -> Result<(Space, Operand)> {
        Ok(match place {
            Place::Global(index) => {
                (Space::Global, self.code.compute(MemoryOp::GlobalAddress(index), &[])?)
            }
            Place::Fixed(space, offset) => {
                (space, self.code.compute(MemoryOp::Address(space, offset), &[])?)
            }
            Place::Local(index) | Place::CallParam(index) => {
                (Space::Local, self.code.compute(MemoryOp::LocalAddress(index), &[])?)
            }
            Place::Computed { space, address, .. } => (space, address.into()),
            Place::Sampler(value) => (Space::Global, Operand::Imm(value)),
            Place::Function(id) => {
                return Err(invalid!("`{}` is a function", self.linker.name(id)));
            }
        })
    }

    /// The address of a variable in its own space, or of a function, and its width.
    pub(super) fn address_of(&mut self, place: Place, offset: i64) -> Result<(Operand, Width)> {
        self.param_address_taken |= place.is_call_param();
        let (address, width) = match place {
            Place::Function(id) => {
                let first = self.provided(Global::Functions)?;
                (self.displace(first, id.offset() as i64, Width::B64)?, Width::B64)
            }
            _ => self.locate(place).map(|(space, address)| (address, space.address_width()))?,
        };
        Ok((self.displace(address, offset, width)?, width))
    }

    /// A variable's address, for an instruction that names the space `spelled`. A generic access
    /// by name goes straight to the variable's space.
    fn variable_address(&mut self, place: Place, offset: i64, spelled: Spelled) -> Result<Address> {
        let (space, base) = self.locate(place)?;
        let fits = match spelled {
            Spelled::AnyParam => space == Space::Param || place.is_call_param(),
            Spelled::Space(spelled) => spelled == space || spelled == Space::Generic,
        };
        ensure!(fits, "the variable is in another state space");
        Ok(Address { space, base, offset })
    }

    /// The space of an address that is not a variable's name.
    fn indirect_space(&self, spelled: Spelled) -> Result<Space> {
        match spelled {
            Spelled::Space(space) => Ok(space),
            Spelled::AnyParam if !self.param_address_taken && self.is_kernel => Ok(Space::Param),
            Spelled::AnyParam if self.param_address_taken && !self.is_kernel => Ok(Space::Local),
            Spelled::AnyParam => Err(unsupported!("cannot tell whose parameter this address is")),
        }
    }

    /// `[name+offset]`, `[register+offset]`, `[constant]` or `name[index]`.
    pub(super) fn address(&mut self, spelled: Spelled) -> Result<Address> {
        self.next_operand()?;
        let bracketed = self.lexer.eat(b'[');
        let mut ahead = self.lexer;
        let name = ahead.identifier().filter(|&name| name != "WARP_SZ");
        ensure!(bracketed || ahead.peek() == b'[', "an address stands in `[ ]`");
        let address = if let Some(name) = name {
            self.lexer = ahead;
            match self.named(name)? {
                Named::Address(place, offset) => self.variable_address(place, offset, spelled)?,
                Named::Register(reg, ty) => {
                    let space = self.indirect_space(spelled)?;
                    let width = space.address_width();
                    ensure!(
                        ty.admits(Type::U32) && (ty.width == Width::B64 || width == Width::B32),
                        "`{name}` is {ty}, and cannot hold this address"
                    );
                    let base = self.code.resize(reg.into(), ty.width, width)?;
                    Address { space, base, offset: self.lexer.displacement()? }
                }
                Named::Unknown => return Err(undeclared(name)),
            }
        } else {
            let space = self.indirect_space(spelled)?;
            let base = self.lexer.constant()?.integer()? & space.address_width().mask();
            Address { space, base: Operand::Imm(base), offset: 0 }
        };
        if bracketed {
            self.lexer.expect(b']')?;
        }
        if self.lexer.eat_dotted("unified") {
            return Err(unsupported!("`.unified` addresses are not supported"));
        }
        Ok(address)
    }

    pub(super) fn consistency(&mut self) -> Result<Consistency> {
        if let Some(ordering) = self.ordering() {
            // `.mmio` only forbids merging accesses, as being atomic does already.
            self.modifiers.flag("mmio");
            let scope = self.scope().ok_or_else(|| invalid!("it needs a scope, such as `.gpu`"))?;
            return Ok(Consistency::Atomic(ordering, scope));
        }
        let options = [("weak", Consistency::Weak), ("volatile", Consistency::Volatile)];
        Ok(self.modifiers.choice(&options).unwrap_or(Consistency::Weak))
    }

    /// Takes the cache hints, and the policy that `.L2::cache_hint` adds as the last operand.
    pub(super) fn skip_cache_hints(&mut self) -> Result<()> {
        while self.modifiers.pick(|name| is_cache_hint(name).then_some(())).is_some() {}
        if self.modifiers.flag("L2::cache_hint") {
            self.src(Type::U64)?;
        }
        Ok(())
    }

    fn accessed_type(&mut self) -> Result<(Type, u8)> {
        if self.modifiers.flag("b128") {
            return Ok((Type::bits(Width::B64), 2));
        }
        let (ty, count) = (self.modifiers.ty_where(Type::is_plain)?, self.modifiers.lanes());
        ensure!(ty.width.bytes() * u32::from(count) <= 32, "the vector is too wide");
        Ok((ty, count))
    }

    pub(super) fn ld(&mut self) -> Result<()> {
        let spelled = self.spelled_space();
        let mut consistency = self.consistency()?;
        if consistency == Consistency::Weak {
            use Consistency::{Uncached, Volatile, Weak};
            let operators =
                [("ca", Weak), ("cg", Uncached), ("cs", Weak), ("lu", Weak), ("cv", Volatile)];
            consistency = self.modifiers.choice(&operators).unwrap_or(Weak);
            let is_global = spelled == Spelled::Space(Space::Global);
            if consistency != Volatile && is_global && self.modifiers.flag("nc") {
                consistency = Consistency::ReadOnly;
            }
        }
        self.load(spelled, consistency)?;
        self.skip_cache_hints()
    }

    pub(super) fn ldu(&mut self) -> Result<()> {
        let space = if self.modifiers.flag("global") { Space::Global } else { Space::Generic };
        self.load(Spelled::Space(space), Consistency::Weak)
    }

    fn load(&mut self, spelled: Spelled, consistency: Consistency) -> Result<()> {
        let is_wide = self.modifiers.has("b128");
        let (ty, count) = self.accessed_type()?;
        self.next_operand()?;
        let dst = self.vector_register(ty, count, Fit::OrWider)?;
        let address = self.address(spelled)?;
        if is_wide && let Some((ordering, scope)) = atomicity(consistency) {
            return self.locked(&address, ordering, scope, WideAccess::Load, &dst);
        }
        self.code.emit(
            MemoryOp::Load(address.access(ty, count, consistency)),
            &dst,
            &[address.base],
        )
    }

    pub(super) fn st(&mut self) -> Result<()> {
        let spelled = self.spelled_space();
        let mut consistency = self.consistency()?;
        if consistency == Consistency::Weak {
            use Consistency::{Uncached, Weak};
            let operators = [("wb", Weak), ("cg", Uncached), ("cs", Weak), ("wt", Uncached)];
            consistency = self.modifiers.choice(&operators).unwrap_or(Weak);
        }
        let is_wide = self.modifiers.has("b128");
        let (ty, count) = self.accessed_type()?;
        let address = self.address(spelled)?;
        ensure!(!matches!(address.space, Space::Const | Space::Param), "this memory is read-only");
        self.next_operand()?;
        let mut src = self.vector_value(ty, count, Fit::OrWider)?;
        if is_wide && let Some((ordering, scope)) = atomicity(consistency) {
            self.locked(&address, ordering, scope, WideAccess::Store(&src), &[])?;
        } else {
            src.insert(0, address.base);
            self.code.emit(MemoryOp::Store(address.access(ty, count, consistency)), &[], &src)?;
        }
        self.skip_cache_hints()
    }

    pub(super) fn cvta(&mut self) -> Result<()> {
        let (from_generic, mut space) = (self.modifiers.flag("to"), self.window()?);
        if self.modifiers.flag("u32") {
            return Err(unsupported!("32-bit generic addresses are not supported"));
        }
        self.modifiers.require("u64")?;
        let dst = self.dst(Type::U64)?;
        self.next_operand()?;
        let start = self.lexer;
        if !from_generic
            && let Some(name) = self.lexer.identifier()
            && let Named::Address(place, offset) = self.named(name)?
        {
            let spelled =
                if space == Space::Param { Spelled::AnyParam } else { Spelled::Space(space) };
            let address = self.variable_address(place, offset, spelled)?;
            space = address.space;
            let address = self.displace(address.base, offset, space.address_width())?;
            return self.make_generic(space, dst, address);
        }
        self.lexer = start;
        let src = self.source_value(Type::U64, Fit::Exact)?;
        if from_generic && space != Space::Global {
            let address = self.code.compute(MemoryOp::FromGeneric(space), &[src])?;
            let extend =
                ConvertOp::IntToInt { from: IntType::U32, to: IntType::U64, saturate: false };
            return self.code.emit(extend, &[dst], &[address]);
        }
        if space == Space::Param && self.param_address_taken {
            space = self.indirect_space(Spelled::AnyParam)?;
        }
        let address = self.code.resize(src, Width::B64, space.address_width())?;
        self.make_generic(space, dst, address)
    }

    fn make_generic(&mut self, space: Space, dst: Reg, address: Operand) -> Result<()> {
        match space {
            Space::Global => self.code.copy(dst, address),
            _ => self.code.emit(MemoryOp::ToGeneric(space), &[dst], &[address]),
        }
    }

    pub(super) fn isspacep(&mut self) -> Result<()> {
        if self.modifiers.flag("shared::cluster") {
            return self.simple(ControlOp::Cluster(ClusterOp::Holds), Type::PRED, &[Type::U64]);
        }
        let space = self.window()?;
        self.simple(MemoryOp::IsSpace(space), Type::PRED, &[Type::U64])
    }

    /// Nothing runs in the asynchronous proxy, but two addresses may map one piece of memory.
    fn proxy_fence(&mut self) -> Result<()> {
        if self.modifiers.flag("tensormap::generic") {
            return self.tensor_map_fence();
        }
        if self.modifiers.flag("async::generic") {
            return self.fence();
        }
        if self.modifiers.flag("async") {
            self.spelled_space();
            return Ok(());
        }
        self.modifiers.require("alias")?;
        self.code.emit(MemoryOp::Fence(Ordering::Sequential, Scope::Device), &[], &[])
    }

    pub(super) fn membar(&mut self) -> Result<()> {
        if self.modifiers.flag("proxy") {
            return self.proxy_fence();
        }
        let levels = [("cta", Scope::Block), ("gl", Scope::Device), ("sys", Scope::System)];
        let scope = self.modifiers.required(&levels)?;
        self.code.emit(MemoryOp::Fence(Ordering::Sequential, scope), &[], &[])
    }

    pub(super) fn fence(&mut self) -> Result<()> {
        if self.modifiers.flag("proxy") {
            return self.proxy_fence();
        }
        // These only narrow what the fence must order.
        let limits =
            ["mbarrier_init", "sync_restrict::shared::cta", "sync_restrict::shared::cluster"];
        self.modifiers.choice(&limits.map(|name| (name, ())));
        let ordering = if self.modifiers.flag("sc") {
            Ordering::Sequential
        } else {
            self.ordering().unwrap_or(Ordering::AcquireRelease)
        };
        let scope = self.scope().ok_or_else(|| invalid!("it needs a scope, such as `.gpu`"))?;
        self.code.emit(MemoryOp::Fence(ordering, scope), &[], &[])
    }

    /// `prefetch`, `prefetchu`, `applypriority` and `discard`, which may all do nothing.
    pub(super) fn cache_hint(&mut self, opcode: &str) -> Result<()> {
        let spelled = match self.spelled_space() {
            Spelled::AnyParam => Spelled::Space(Space::Param),
            spelled => spelled,
        };
        self.modifiers.required(&[
            ("L1", ()),
            ("L2", ()),
            ("L2::evict_normal", ()),
            ("L2::evict_last", ()),
            ("tensormap", ()),
        ])?;
        self.address(spelled)?;
        if !opcode.starts_with("prefetch") {
            self.src(Type::U32)?;
        }
        Ok(())
    }

    /// A policy is opaque and only ever a hint, so any value serves.
    pub(super) fn createpolicy(&mut self) -> Result<()> {
        self.modifiers.require("b64")?;
        let form = self.modifiers.required(&[("fractional", 'f'), ("range", 'r'), ("cvt", 'c')])?;
        let dst = self.dst(Type::U64)?;
        match form {
            'r' => {
                let spelled = self.spelled_space();
                self.address(spelled)?;
                self.srcs([Type::U32; 2])?;
            }
            'c' => {
                self.modifiers.require("L2")?;
                self.src(Type::U64)?;
            }
            _ if self.has_operand() => drop(self.src(Type::F32)?),
            _ => {}
        }
        self.skip_cache_hints()?;
        self.code.copy(dst, Operand::Imm(0))
    }
}
