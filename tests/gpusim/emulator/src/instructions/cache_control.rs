//! What each generation's cache bits and invalidations mean.

use std::sync::atomic::{Ordering, fence};

use super::{Decoded, Flow, runs};
use crate::Generation;
use crate::caches::Bypass;
use crate::code::syntax::Syntax;
use crate::fault::{Result, unknown};

/// These invalidate nothing here. They order a store before a later load, which the host does not
/// do unasked.
const FENCES: &[&str] = &[
    "s_waitcnt_vscnt",
    "s_wait_storecnt",
    "s_dcache_wb",
    "buffer_invl2",
    "buffer_wbl2",
    "global_wb",
];

#[derive(Clone, Copy)]
pub struct Policy {
    pub bypass: Bypass,
    /// The access asks for what others have written, so the wave may be spinning.
    pub polls: bool,
}

impl Policy {
    /// Takes an access's cache bits.
    pub fn parse(syntax: &mut Syntax) -> Result<Policy> {
        // These only say how soon a line is replaced.
        for hint in ["slc", "nt", "nv", "th"] {
            syntax.flag(hint);
        }
        let [glc, dlc, sc0, sc1] = ["glc", "dlc", "sc0", "sc1"].map(|name| syntax.flag(name));
        let (first, l1) = match syntax.target.arch.generation() {
            // It has no cache between. `sc0` alone is a workgroup's scope, whose waves share one.
            Generation::Gfx9 => (glc || sc1, true),
            Generation::Gfx10 => (glc, dlc),
            // `dlc` has come to mean the last cache, which all share.
            Generation::Gfx11 => (glc, glc),
            Generation::Gfx12 => match syntax.modifier("scope") {
                None | Some("SCOPE_CU") => (false, false),
                Some("SCOPE_SE") => (true, false),
                Some("SCOPE_DEV" | "SCOPE_SYS") => (true, true),
                Some(other) => return unknown("scope", other),
            },
        };
        Ok(Policy { bypass: Bypass { first, l1 }, polls: first || sc0 })
    }
}

pub fn decode(name: &str, syntax: &mut Syntax) -> Decoded {
    let (vector, scalar, l1) = match name {
        "buffer_wbinvl1" | "buffer_wbinvl1_vol" | "buffer_gl0_inv" => (true, false, false),
        "s_dcache_inv" | "s_dcache_inv_vol" => (false, true, false),
        "buffer_gl1_inv" | "s_gl1_inv" => (false, false, true),
        // These invalidate what a load of their scope would pass.
        "buffer_inv" | "global_inv" => {
            let Bypass { first, l1 } = Policy::parse(syntax)?.bypass;
            (first, false, l1)
        }
        _ if FENCES.iter().any(|prefix| name.starts_with(prefix)) => (false, false, false),
        _ => return Ok(None),
    };
    syntax.discard();
    runs(move |_, context| {
        fence(Ordering::SeqCst);
        let caches = &mut context.caches;
        if vector {
            caches.vector().invalidate();
        }
        if scalar {
            caches.scalar.invalidate();
        }
        if l1 {
            caches.l1.invalidate();
        }
        Ok(Flow::Next)
    })
}
