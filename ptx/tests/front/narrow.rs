//! Every float of 8 bits or fewer, and every f16, against a search among the formats' values. The interpreter
//! runs the same expansions as the devices, so it cannot be their judge.

use crate::{REGISTERS, module};
use anywarp_interpreter::{Interpreter, Launch};

/// The name, the bits of the fraction, the bias, the largest number's bits and the sign's.
const FORMATS: [(&str, u32, i32, u32, u32); 5] = [
    ("e4m3", 3, 7, 0x7e, 0x80),
    ("e5m2", 2, 15, 0x7b, 0x80),
    ("e3m2", 2, 3, 0x1f, 0x20),
    ("e2m3", 3, 1, 0x1f, 0x20),
    ("e2m1", 1, 1, 7, 8),
];

fn magnitude(bits: u32, fraction_bits: u32, bias: i32) -> f64 {
    let (exponent, fraction) = (bits >> fraction_bits, bits % (1 << fraction_bits));
    let significand = fraction + (exponent.min(1) << fraction_bits);
    f64::from(significand) * 2f64.powi(exponent.max(1) as i32 - bias - fraction_bits as i32)
}

/// What `body` leaves in `%r0` for each `%r1` below `count`.
fn results(body: &str, count: u32) -> Vec<u32> {
    let module = module(&format!(
        ".entry k(.param .u64 out) {{ {REGISTERS} mov.u32 %r1, %ctaid.x; {body}
         ld.param.u64 %d1, [out]; mad.wide.u32 %d1, %r1, 4, %d1; st.global.u32 [%d1], %r0; }}"
    ));
    let (mut interpreter, bytes) = (Interpreter::new(&module), 4 * count as usize);
    let out = interpreter.allocate(vec![0; bytes]);
    let (grid, params) = ([count, 1, 1], out.to_le_bytes().into());
    let launch = Launch { grid, block: [1; 3], dynamic_shared_bytes: 0, params, step_limit: !0 };
    interpreter.launch(&module.kernel("k").unwrap(), &launch).unwrap();
    let words = interpreter.memory(out, bytes).unwrap().as_chunks().0;
    words.iter().copied().map(u32::from_le_bytes).collect()
}

#[test]
fn each_half_goes_to_the_nearest_small_float() {
    for (name, fraction_bits, bias, largest, sign) in FORMATS {
        let values: Vec<_> = (0..=largest).map(|it| magnitude(it, fraction_bits, bias)).collect();
        let body = format!("cvt.rn.satfinite.{name}x2.f16x2 %h1, %r1; cvt.u32.u16 %r0, %h1;");
        for (half, found) in (0u32..).zip(results(&body, 1 << 16)) {
            let x = magnitude(half & 0x7fff, 10, 15);
            let distance = |bits: &u32| ((values[*bits as usize] - x).abs().to_bits(), bits % 2);
            let expected = match half & 0x7fff {
                0x7c01.. => sign - 1,
                _ => (0..=largest).min_by_key(distance).unwrap() | ((half >> 15) * sign),
            };
            assert_eq!(found, expected, "{half:#06x} to {name}");
        }
    }
}

#[test]
fn each_small_float_keeps_its_value() {
    for (name, fraction_bits, bias, largest, sign) in FORMATS {
        let body = format!("cvt.u16.u32 %h1, %r1; cvt.rn.f16x2.{name}x2 %r0, %h1;");
        for (bits, half) in (0u32..).zip(results(&body, 2 * sign)) {
            let right = match (bits % sign, half & 0x7fff) {
                (0x7c, unsigned) if name == "e5m2" => unsigned == 0x7c00,
                (narrow, unsigned) if narrow > largest => unsigned > 0x7c00,
                (narrow, wide) => magnitude(narrow, fraction_bits, bias) == magnitude(wide, 10, 15),
            };
            assert!(right && half >> 15 == bits / sign, "{name} {bits:#04x} gave {half:#06x}");
        }
    }
}
