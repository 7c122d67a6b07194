//! Random programs that divide a thread's number by their parameters and compare it with them, as
//! libraries' kernels do, for the CPU device's sized forms. Rows end inside warps, and indices wrap.

use super::pick;
use crate::case::{Case, Contents};
use crate::job::{Argument, Buffer, Launch};
use crate::scalar::Type;
use fastrand::Rng;

const BLOCKS: u32 = 9;
const LENGTHS: [u32; 13] = [1, 3, 24, 56, 64, 65, 96, 131, 200, 257, 1536, 1 << 31, u32::MAX - 99];

pub fn case(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    let threads = pick(&mut rng, &[32, 64, 128, 128, 72]);
    let mut labels = 0;
    let body = String::from_iter((0..8).map(|_| statement(&mut rng, &mut labels, 0)));
    let mut case = Case::new(&format!(
        ".version 7.8\n.target sm_86\n.address_size 64
.entry k(.param .u64 output, .param .u32 start, .param .u32 length, .param .u64 other,
    .param .u32 factor, .param .u32 shift, .param .u32 trips)
{{
.reg .b32 v, t, i, j, n, m, a, b, c<2>; .reg .b64 own, w, long; .reg .pred p;
ld.param.u64 own, [output]; ld.param.u32 n, [length]; ld.param.u64 long, [other]; cvt.u32.u64 m, long;
mov.u32 t, %tid.x; mov.u32 a, %ctaid.x; mad.lo.u32 i, a, {threads}, t; mad.wide.u32 own, i, 4, own;
ld.param.u32 a, [start]; add.u32 i, i, a; mov.u32 j, i; ld.global.u32 v, [own];
{body}
rem.u32 a, i, n; div.u32 b, i, m; setp.eq.u32 p, a, b; @p ret;
add.u32 v, v, j; st.global.u32 [own], v;
}}
"
    ));
    let bytes = Vec::from_iter((0..4 * BLOCKS * threads).map(|_| rng.u8(..)));
    let output = case.add_buffer(Buffer::Filled(bytes));
    let [length, other] = [(); 2].map(|()| pick(&mut rng, &LENGTHS));
    // PyTorch's reciprocal, or one that is off.
    let divisor = u64::from(pick(&mut rng, &LENGTHS[..12]));
    let shift = divisor.next_power_of_two().ilog2();
    let factor = (((1 << shift) - divisor) << 32) / divisor + pick(&mut rng, &[1, 1, 1, 0]);
    let start = pick(&mut rng, &[0, 0, 5, (1 << 31) - 300, u32::MAX - 255]);
    // The first launch has all its sizes built in. In a long series `start` is given up.
    let trips = rng.u32(1..5);
    for start in (0..pick(&mut rng, &[1, 1, 52])).map(|it| start.wrapping_add(37 * it)) {
        let word = |it: u32| Argument::Bytes(it.to_le_bytes().into());
        let mut arguments = vec![Argument::Buffer(output), word(start), word(length)];
        arguments.push(Argument::Bytes(u64::from(other).to_le_bytes().into()));
        arguments.extend([factor as u32, shift, trips].map(word));
        let (kernel, grid, block) = ("k".into(), [BLOCKS, 1, 1], [threads, 1, 1]);
        case.launch(Launch { kernel, grid, block, dynamic_shared_bytes: 0, arguments });
    }
    case.expect(output, Contents::new("output".into(), Type::U32, Vec::new()));
    case
}

fn statement(rng: &mut Rng, labels: &mut u32, depth: u32) -> String {
    *labels += 1;
    let label = *labels;
    let (index, length) = (pick(rng, &["i", "i", "j"]), pick(rng, &["n", "m"]));
    let (sign, op) = (pick(rng, &["u", "s"]), pick(rng, &["div", "rem"]));
    // `a` also decides an address, so that its parameters count as sizes.
    let mix = "mad.lo.u32 v, v, 3, a; shr.u32 b, a, 31; shr.u32 b, b, 1; mad.wide.u32 w, b, 4, own;
        ld.global.u32 b, [w]; add.u32 v, v, b;\n";
    match rng.u32(..if depth < 2 { 10 } else { 5 }) {
        0 => format!("mul.lo.u32 a, {index}, {}; {op}.u32 a, a, {length}; {mix}", rng.u32(1..5)),
        1 => format!("{op}.{sign}32 a, {index}, {length}; mov.u32 j, a; {mix}"),
        2 => format!("cvt.u64.u32 w, {index}; {op}.{sign}64 w, w, long; cvt.u32.u64 a, w; {mix}"),
        3 => format!(
            "ld.param.u32 a, [factor]; mul.hi.u32 a, {index}, a; add.u32 a, a, {index};
             ld.param.u32 b, [shift]; shr.u32 a, a, b; {mix}"
        ),
        4 if depth == 0 && rng.bool() => "bar.sync 0;\n".into(),
        4 => format!("mul.hi.u32 a, {index}, 0x51eb851f; shr.u32 a, a, {}; {mix}", rng.u32(4..8)),
        5..=7 => {
            let relation = pick(rng, &["lt", "le", "gt", "ge"]);
            let (left, step) = (pick(rng, &[index, index, "v"]), pick(rng, &[0, 128]));
            let [then, otherwise] = [(); 2].map(|()| statement(rng, labels, depth + 1));
            format!(
                "setp.{relation}.{sign}32 p, {left}, {length}; @p bra E{label};
                 {then} add.u32 j, j, {step}; bra L{label}; E{label}: {otherwise} L{label}:\n"
            )
        }
        _ => {
            let body = String::from_iter((0..2).map(|_| statement(rng, labels, depth + 1)));
            let leave = pick(rng, &["", "", "and.b32 a, v, 7; setp.eq.u32 p, a, 0; @p bra"]);
            let leave = if leave.is_empty() { String::new() } else { format!("{leave} L{label};") };
            let shifts = pick(rng, &[format!("c{depth}").as_str(), "1"]).to_owned();
            format!(
                "mov.u32 c{depth}, 0; H{label}: {body} {leave} shr.u32 a, t, {shifts}; add.u32 v, v, a;
                 add.u32 j, j, 96; add.u32 c{depth}, c{depth}, 1; ld.param.u32 a, [trips];
                 setp.lt.u32 p, c{depth}, a; @p bra H{label}; L{label}:\n"
            )
        }
    }
}
