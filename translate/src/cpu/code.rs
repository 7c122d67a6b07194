//! Makes machine code of the emitter's module, in either tier.

use super::emit::ENTRY;
use crate::instrument::{dump, timers};
use crate::llvm::{Builder, Machine, quick};
use crate::{link, verify};
use anywarp_contract::{CompileError, CpuLevel, Tier};

/// Far shorter than `-O2`: the input is optimised already, and vectors make every pass dear.
const PASSES: &str = "always-inline,function(lower-expect,sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,\
    loop-mssa(licm),gvn,instcombine<no-verify-fixpoint>,adce,simplifycfg),globaldce";

/// Returns constants and code, and the offset of the kernel's function in them.
pub fn generate(
    b: &Builder<'_>,
    machine: &Machine,
    level: CpuLevel,
    tier: Tier,
) -> Result<(Vec<u8>, u32), CompileError> {
    dump("built.ll", || b.text());
    if verify::is_on() {
        machine.verify(b)?;
    }
    if tier == Tier::Quick {
        // The optimised form does as well where there is no quick one, but tests must know.
        let code = quick::compile(b, machine, level, ENTRY);
        if code.is_ok() || verify::is_on() {
            return code;
        }
    }
    machine.run_passes(b, PASSES)?;
    let object = machine.object(b)?;
    timers::time("link", || link::cpu_image(&object, ENTRY))
}
