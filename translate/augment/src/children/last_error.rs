//! Gives each thread the variable behind `cudaGetLastError`.
//!
//! It is a register of the kernel, which starts as zero. Each function on the way to the accessor
//! takes it as one more argument, and gives it back as one more result:
//!
//! ```text
//! call (r), launch, (a)   becomes   call (error, r), launch, (error, a)
//! ```

use anywarp_ptx::ir::*;

/// Sets the variable, and gives the value before.
const ACCESSOR: &str = "__anywarp_swap_last_error";

pub fn keep_last_error(program: &mut Program) {
    let Some(accessor) = program.functions.iter().position(|it| it.name == ACCESSOR) else {
        return;
    };
    let carriers = leading_to(program, accessor);
    for (index, function) in program.functions.iter_mut().enumerate().filter(|it| carriers[it.0]) {
        let error = Reg(function.registers.len() as u32);
        function.registers.push(Width::B32);
        for instruction in function.blocks.iter_mut().flat_map(|block| &mut block.instructions) {
            if matches!(instruction.op, Op::Call(callee) if carriers[callee as usize]) {
                instruction.src.insert(0, error.into());
                instruction.dst.insert(0, error);
            }
        }
        if index != 0 {
            function.params.insert(0, error);
            function.results.insert(0, error);
        }
    }
    let (new, old) = (Reg(0), Reg(1));
    program.functions[accessor] = Function {
        name: ACCESSOR.into(),
        registers: vec![Width::B32; 2],
        params: vec![old, new],
        results: vec![new, old],
        blocks: vec![Block { instructions: Vec::new(), terminator: Terminator::Return }],
        ..Function::default()
    };
}

/// For each function, whether it is the target or may come to call it.
fn leading_to(program: &Program, target: usize) -> Vec<bool> {
    let mut callers = vec![Vec::new(); program.functions.len()];
    for (caller, function) in program.functions.iter().enumerate() {
        for instruction in function.instructions() {
            if let Op::Call(callee) = instruction.op {
                callers[callee as usize].push(caller);
            }
        }
    }
    let (mut leads, mut open) = (vec![false; callers.len()], vec![target]);
    while let Some(function) = open.pop() {
        if !std::mem::replace(&mut leads[function], true) {
            open.append(&mut callers[function]);
        }
    }
    leads
}
