//! The routines that this process has compiled. After a few kernels, most need no new one.

use super::forms::Key;
use super::steps::{Action, Module};
use crate::link::{self, Routine};
use crate::llvm::{Builder, Machine, SUBNORMAL_MODE};
use anywarp_contract::CompileError;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

/// A library that has grown to this starts afresh. A routine takes about 300 bytes.
const MAX_ROUTINES: usize = 1 << 15;

type Library = FxHashMap<Key, Rc<Routine>>;

thread_local! {
    /// By the processor and its features.
    static LIBRARIES: RefCell<FxHashMap<[String; 2], Library>> = RefCell::default();
}

/// The routine for each of the module's forms that a step still has.
pub fn routines(
    b: &Builder<'_>,
    machine: &Machine,
    module: &Module,
) -> Result<Vec<Option<Rc<Routine>>>, CompileError> {
    let mut is_used = vec![false; module.forms.len()];
    for step in module.bodies.iter().flat_map(|body| &body.steps) {
        if let Action::Routine(form) = step.action {
            is_used[form as usize] = true;
        }
    }
    let forms = || module.forms.iter().zip(&is_used);
    LIBRARIES.with_borrow_mut(|libraries| {
        let [processor, features] = machine.processor();
        // A routine returns to more vector code, so the kernel clears the registers' upper halves.
        let keeping_uppers = format!("{features},-vzeroupper");
        let library = libraries.entry([processor, features]).or_default();
        if library.len() > MAX_ROUTINES {
            library.clear();
        }
        let new = forms().filter(|&((key, _), &is_used)| is_used && !library.contains_key(key));
        let new = Vec::from_iter(new.map(|it| it.0));
        if !new.is_empty() {
            let b = b.sibling(machine);
            let names = Vec::from_iter((0..new.len()).map(|index| format!("routine.{index}")));
            for ((_, form), name) in new.iter().zip(&names) {
                let function = form.build(&b, name);
                b.flag(function, None, "nounwind");
                b.option(function, "target-features", keeping_uppers.trim_start_matches(','));
                b.option(function, SUBNORMAL_MODE, "dynamic,dynamic");
            }
            machine.verify(&b)?;
            let routines = link::routines(&machine.object(&b)?, &names)?;
            library
                .extend(new.iter().map(|it| it.0.clone()).zip(routines.into_iter().map(Rc::new)));
        }
        Ok(forms().map(|((key, _), &is_used)| is_used.then(|| library[key].clone())).collect())
    })
}
