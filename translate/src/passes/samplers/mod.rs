//! Copies the functions behind texture and surface instructions for each mode and form.
//!
//! One function samples every format in every way, in thousands of instructions. A call gives the
//! instruction's form as a constant, and often the sampler's mode, which leave a few dozen or
//! hundred. Cutting that down here, once for all such calls, keeps a kernel with many fetches quick
//! to compile, and shows the inliner what a copy really costs.

mod constants;

use crate::ir::{Function, Operand, Program};
use anywarp_augment::textures::{FORM, MODE, is_built_in};
use anywarp_ptx::ir::Op;
use rustc_hash::FxHashMap;

pub fn specialise(program: &mut Program) {
    if !program.functions.iter().any(is_built_in) {
        return;
    }
    // The functions are numbered anew as they are reached, which drops the general ones.
    let general = std::mem::take(&mut program.functions);
    let mut numbers = FxHashMap::from_iter([((0, None), 0)]);
    let mut reached: Vec<(usize, Option<[u64; 2]>)> = vec![(0, None)];
    while let Some(&(original, constants)) = reached.get(program.functions.len()) {
        let mut function: Function = general[original].clone();
        if let Some([mode, form]) = constants {
            constants::build_in(&mut function, &[(MODE, mode), (FORM, form)]);
        }
        for call in function.blocks.iter_mut().flat_map(|block| &mut block.instructions) {
            let Op::Call(callee) = &mut call.op else { continue };
            let constants = match call.src[..] {
                _ if !is_built_in(&general[*callee as usize]) => None,
                [Operand::Imm(mode), Operand::Imm(form), ..] => Some([mode, form]),
                _ => None,
            };
            let key = (*callee as usize, constants);
            *callee = *numbers.entry(key).or_insert_with(|| {
                reached.push(key);
                reached.len() as u32 - 1
            });
        }
        program.functions.push(function);
    }
    drop_unused_parameters(program);
}

/// Most forms use few of them, and a real call would pass them all.
fn drop_unused_parameters(program: &mut Program) {
    let unused = |function: &Function| {
        let uses = constants::uses(function);
        function.params.iter().map(|param| uses[param.index()] == 0).collect()
    };
    let functions = program.functions.iter();
    let unused: Vec<Vec<bool>> =
        functions.map(|it| if is_built_in(it) { unused(it) } else { Vec::new() }).collect();
    let keeps = |function: usize| {
        let mut unused = unused[function].iter();
        move || unused.next() != Some(&true)
    };
    for (index, function) in program.functions.iter_mut().enumerate() {
        let mut keeps_param = keeps(index);
        function.params.retain(|_| keeps_param());
        for call in function.blocks.iter_mut().flat_map(|block| &mut block.instructions) {
            if let Op::Call(callee) = call.op {
                let mut keeps_argument = keeps(callee as usize);
                call.src.retain(|_| keeps_argument());
            }
        }
    }
}

#[cfg(test)]
mod tests;
