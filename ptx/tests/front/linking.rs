//! Symbols across units, layouts and calls.

use crate::{addresses, immediates, module, ops, units};
use anywarp_ptx::ir::*;
use anywarp_ptx::{ErrorKind, Global, Module};

fn function_names(module: &Module, kernel: &str) -> Vec<String> {
    let functions = module.kernel(kernel).unwrap().program.functions;
    functions.into_iter().map(|function| function.name).collect()
}

#[test]
fn a_program_holds_what_its_kernel_reaches() {
    let module = module(
        ".global .u8 unused; .global .u8 used;
         .func never() { nonsense; }
         .func recursive() { st.u8 [used], 1; call recursive; }
         .func other_name(); .alias other_name, recursive;
         .entry k() { call other_name; }",
    );
    assert_eq!(function_names(&module, "k"), ["k", "recursive"]);
    assert_eq!(module.kernel("k").unwrap().globals, [Global::Variable(1)]);
    assert_eq!(module.target(), 86);
}

#[test]
fn symbols_resolve_across_units() {
    let store = |value| format!("{{ st.local.u8 [{value}], {value}; }}");
    let first = format!(
        ".extern .func far(); .extern .global .u8 shared_one; .weak .global .u8 twin;
         .weak .func overridden() {} .func private() {}
         .entry k() {{ call far; call overridden; call private; st.u8 [shared_one], 0; }}",
        store(1),
        store(2),
    );
    let second = format!(
        ".visible .global .u8 shared_one; .weak .global .u8 twin; .func private() {}
         .visible .func far() {{ call private; }} .visible .func overridden() {}",
        store(3),
        store(4),
    );
    let module = units(&[&first, &second]);
    let kernel = module.kernel("k").unwrap();
    assert_eq!(immediates(&kernel.program), [0, 4, 4, 2, 2, 3, 3]);
    let names: Vec<_> = module.variables().iter().map(|variable| &variable.name).collect();
    assert_eq!(names, ["twin", "shared_one"]);
    assert_eq!(kernel.globals, [Global::Variable(1)]);

    let error = units(&[&first, &second, &second]).kernel("k").unwrap_err();
    assert_eq!((error.kind, error.cause()), (ErrorKind::Invalid, "`far` is defined twice"));
}

#[test]
fn parameters_are_aligned() {
    let module = module(
        ".entry k(.param .u8 a, .param .u64 .ptr .align 256 b, .param .u16 c, .param .align 16 .b8 d[20])
         .reqntid 8, 4 {}",
    );
    let program = module.kernel("k").unwrap().program;
    let layout: Vec<_> = program.params.iter().map(|param| (param.offset, param.size)).collect();
    assert_eq!(layout, [(0, 1), (8, 8), (16, 2), (32, 20)]);
    assert_eq!(program.required_block, Some([8, 4, 1]));
}

#[test]
fn dynamic_shared_memory_follows_every_static_variable() {
    let module = module(
        ".shared .u8 unused[1000]; .shared .u8 small[3]; .extern .shared .align 32 .u8 dynamic[];
         .func f() { .shared .u64 late[5]; .reg .b32 r; mov.u32 r, late; mov.u32 r, small; }
         .entry k() { .reg .b32 r; mov.u32 r, dynamic+1; mov.u32 r, small; call f; }",
    );
    let program = module.kernel("k").unwrap().program;
    assert_eq!((program.static_shared_bytes, program.dynamic_shared_offset), (48, 64));
    assert_eq!(addresses(&program), [64, 0, 8, 0].map(|offset| (Space::Shared, offset)));
    assert_eq!(immediates(&program), [1]);
}

#[test]
fn parameters_of_functions_travel_in_pieces() {
    let module = module(
        ".func (.reg .pred p) f(.param .b8 x[23]) {}
         .entry k() { .param .b8 x[23]; .reg .pred p; call (p), f, (x); }
         .entry short() { .param .b8 x[22]; .reg .pred p; call (p), f, (x); }
         .entry none() { .reg .pred p; call (p), f; }",
    );
    let f = &module.kernel("k").unwrap().program.functions[1];
    let bits: Vec<_> =
        f.params.iter().chain(&f.results).map(|r| f.registers[r.index()].bits()).collect();
    assert_eq!(bits, [64, 64, 32, 16, 8, 1]);
    assert_eq!(module.kernel("short").unwrap_err().cause(), "`x` takes 23 bytes, not 22");
    assert_eq!(
        module.kernel("none").unwrap_err().cause(),
        "wrong number of arguments: the function has 1"
    );
}

#[test]
fn an_indirect_call_considers_matching_functions_whose_address_is_taken() {
    let module = module(
        ".func in_table(.param .b32 x) {}
         .func in_code(.param .b32 x) {}
         .func only_called(.param .b32 x) {}
         .func other_signature(.param .b64 x) {}
         .global .u64 table[] = {in_table, other_signature};
         .entry elsewhere() { .reg .b64 d; mov.u64 d, in_code; call only_called, (1); wgmma; }
         .entry k() { .reg .b64 d; p: .callprototype _ (.param .b32 _); call d, (1), p; }
         .entry by_table() { .reg .b64 d; call d, (1), table; }",
    );
    for kernel in ["k", "by_table"] {
        let expected = [kernel, Function::DISPATCHER, "in_table", "in_code"];
        assert_eq!(function_names(&module, kernel), expected);
    }
    let mut program = module.kernel("k").unwrap().program;
    // The dispatcher takes the kernel's place.
    program.functions.remove(0);
    let first = module.variables()[0].relocations[0];
    assert_eq!((first.target, first.addend % 16), (Global::Functions, 0));
    assert_eq!(immediates(&program)[0], first.addend as u64);
    assert!(program.kernel().blocks.iter().any(|block| block.terminator == Terminator::Trap));
}

#[test]
fn a_failed_assertion_ends_the_thread() {
    let module = module(
        ".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);
         .entry k() { call __assertfail, (1, 2, 3, 4, 1); trap; }",
    );
    let program = module.kernel("k").unwrap().program;
    assert_eq!(ops(&program), [Op::Control(ControlOp::AssertFail)]);
    assert_eq!(immediates(&program), [1, 2, 3, 4]);
    assert_eq!(program.kernel().blocks[0].terminator, Terminator::Exit);
}
