//! Asks the host whether an access is valid.

use super::Emitter;
use super::registers::Held;
use crate::ir::Space;
use crate::llvm::Type;
use anywarp_contract::cpu::{Accesses, Helpers, Region};
use std::mem::offset_of;

impl Emitter<'_, '_> {
    pub(super) fn check(&self, site: u32, space: Space, bytes: u8, address: &Held) {
        let b = self.b;
        let region = match space {
            Space::Generic => Region::Generic,
            Space::Global => Region::Global,
            Space::Shared => Region::Shared,
            Space::Local => Region::Local,
            Space::Const => Region::Constant,
            Space::Param => Region::Parameters,
        };
        let fields = [
            (offset_of!(Accesses, local), self.base_address(Space::Local)),
            (offset_of!(Accesses, parameters), self.base_address(Space::Param)),
            (offset_of!(Accesses, local_bytes), b.i32(self.input.frame.local_bytes_per_lane)),
            (offset_of!(Accesses, parameter_bytes), b.i32(self.input.program.param_bytes())),
            (offset_of!(Accesses, lanes), self.mask.bits),
            (offset_of!(Accesses, first_thread), self.first_thread()),
            (offset_of!(Accesses, site), b.i32(site)),
            (offset_of!(Accesses, bytes), b.i32(bytes.into())),
            (offset_of!(Accesses, region), b.i32(region as u32)),
        ];
        let helper = self.helper(offset_of!(Helpers, check));
        let addresses =
            if address.shape.is_uniform() { address.lane(b, 0) } else { address.vector(b) };
        let arguments =
            [&[helper, self.block, addresses][..], &fields.map(|(_, value)| value)].concat();
        let verdict = b.call_outlined("check", Type::I32, &arguments, |params| {
            b.flag(b.current_function(), None, "noinline");
            let accesses =
                b.variable(Type::I64.with_lanes(size_of::<Accesses>().div_ceil(8) as u32));
            let mut addresses = b.resize(b.freeze(params[2]), 64, true);
            if addresses.ty.lanes == 1 {
                addresses = b.splat(addresses, self.input.lanes);
            }
            b.store(addresses, b.field(accesses, offset_of!(Accesses, addresses)), 8);
            for ((offset, _), &value) in fields.iter().zip(&params[3..]) {
                b.store(value, b.field(accesses, *offset), 4);
            }
            Some(b.call_pointer(params[0], Type::I32, &[params[1], accesses]))
        });
        self.trap_unless(b.eq(verdict, 0));
    }
}
