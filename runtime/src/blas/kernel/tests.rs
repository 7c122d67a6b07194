//! NVIDIA's assembler judges the PTX, as anywarp's own parser accepts some that is not valid.

use super::arguments::Argument;
use super::epilogue::{self, Activation};
use super::{elementwise, factorise, gemm, reduce, triangular};
use crate::blas::view::View;
use crate::blas::writer;
use anywarp_device::blas::Element::{self, *};
use anywarp_device::blas::Factor;
use std::{env, fs, path::Path, process::Command};

fn text<A: Argument>(sum: Element, arguments: A, body: fn(A::Inside)) -> String {
    writer::module("kernel", sum, [32, 1], || body(arguments.declare()))
}

fn texts() -> Vec<String> {
    let view = |element| View { element, ..View::NONE };
    let mut texts = Vec::new();
    for [input, output, factor] in
        [[F16; 3], [Bf16, Bf16, F32], [F64; 3], [I8, I32, I32], [I8, F32, F32]]
    {
        let arguments = ([Factor::At(0, factor); 2], [input, input, output].map(view), [false; 2]);
        let bodies = [gemm::multiply::<1>, gemm::multiply::<4>];
        texts.extend(bodies.map(|body| text(output.sum(), arguments, body)));
    }
    for element in [F32, ComplexF64, F16] {
        let (sum, x, factor) = (element.sum(), view(element), Factor::ONE);
        texts.extend([
            text(sum, ([0; 2], [x; 3], [factor; 2], [false; 2]), elementwise::combining),
            text(sum, ([0; 2], [x; 2], [factor; 5], false), elementwise::rotating),
            text(sum, ([0; 2], [x; 2], false), elementwise::exchanging),
            text(sum, ([x; 2], [0; 3], [0; 3], false), reduce::reduce),
            text(sum, ([factor; 2], [x; 3], [false; 2]), gemm::multiply::<2>),
            text(sum, ([x; 2], false), triangular::solving),
            text(sum, ([factor; 2], [x; 3], [false; 3]), triangular::multiplying),
            text(sum, [x; 3], factorise::eliminating),
            text(sum, ([x; 2], false), factorise::permuting),
            text(sum, [x; 4], factorise::reflecting),
        ]);
    }
    let activations = [Activation::Relu, Activation::ReluGradient, Activation::GeluGradient];
    let forms = [(F32, F16), (F32, I8), (F32, I32), (I32, I8), (ComplexF32, ComplexF32)];
    let plain = forms.map(|form| (form, Activation::None));
    let activated = activations.map(|it| ((F32, Bf16), it));
    for ((sum, element), activation) in
        plain.into_iter().chain(activated).chain([((F64, F64), Activation::Gelu)])
    {
        let arguments = ([0; 3], [view(element); 7], [Factor::ONE; 2], activation);
        texts.push(text(sum, arguments, epilogue::storing));
        if activation == Activation::Relu {
            texts.extend([epilogue::masking, epilogue::summing].map(|it| text(sum, arguments, it)));
        }
    }
    texts
}

#[test]
#[ignore = "it needs ptxas; `cargo xtask test` runs it"]
fn ptxas_accepts_every_kernel() {
    let toolkit = env::var_os("ANYWARP_TEST_CUDA12").expect("ANYWARP_TEST_CUDA12 is not set");
    let folder = tempfile::tempdir().unwrap();
    for text in texts() {
        fs::write(folder.path().join("kernel.ptx"), &text).unwrap();
        let mut ptxas = Command::new(Path::new(&toolkit).join("bin/ptxas"));
        ptxas.args(["-arch=sm_80", "-O0", "kernel.ptx"]).current_dir(&folder);
        let output = ptxas.output().unwrap();
        assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
    }
}
