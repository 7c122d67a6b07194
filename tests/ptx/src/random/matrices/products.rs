//! The products of a random program, and the ways in which they get their factors.

use super::{Generator, SMALL_HALVES, WORDS, emit, pick};

/// A shape with its types, and how many registers A, B and the accumulator take.
#[derive(Clone, Copy)]
struct Form(&'static str, &'static str, [u32; 3]);

const FORMS: &[Form] = &[
    Form("m16n8k32", "s32.s8.s8.s32", [4, 2, 4]),
    Form("m16n8k32", "s32.s8.s8.s32", [4, 2, 4]),
    Form("m16n8k16", "s32.s8.s8.s32", [2, 1, 4]),
    Form("m16n8k16", "s32.u8.s8.s32", [2, 1, 4]),
    Form("m8n8k16", "s32.s8.s8.s32", [1, 1, 2]),
    Form("m16n8k16", "f32.f16.f16.f32", [4, 2, 4]),
    Form("m16n8k16", "f32.bf16.bf16.f32", [4, 2, 4]),
    Form("m16n8k8", "f32.f16.f16.f32", [2, 1, 4]),
    Form("m16n8k16", "f16.f16.f16.f16", [4, 2, 2]),
    Form("m16n8k8", "f16.f16.f16.f16", [2, 1, 2]),
];

pub(super) fn list(name: &str, first: u32, count: u32) -> String {
    let names = Vec::from_iter((first..first + count).map(|it| format!("{name}{it}")));
    format!("{{{}}}", names.join(", "))
}

impl Generator {
    /// One or two products with one A, each maybe repeated, and maybe with other work between them.
    pub(super) fn product(&mut self) {
        let Form(shape, types, [a, b, c]) = pick(&mut self.rng, FORMS);
        let (sum, floats) = (&types[..3], !types.starts_with("s32"));
        self.factor("a", a, floats);
        let (starts_at_zero, repeats) = (self.rng.u32(..3) == 0, self.rng.u32(1..3));
        let scale = pick(&mut self.rng, &["1", "-77", "stride"]);
        for _ in 0..pick(&mut self.rng, &[1, 2, 2]) {
            let tile = self.tile();
            for n in 0..4 {
                let mask = if starts_at_zero { 0 } else { [u32::MAX, 63][usize::from(floats)] };
                emit!(self, "and.b32 c{n}, t{}, {mask};", tile + n);
                match sum {
                    "f32" => emit!(self, "cvt.rn.f32.s32 c{n}, c{n};"),
                    "f16" => emit!(self, "cvt.rn.f16.s32 h{n}, c{n};"),
                    _ => {}
                }
            }
            if sum == "f16" {
                emit!(self, "mov.b32 c0, {{h0, h1}}; mov.b32 c1, {{h2, h3}};");
            }
            for _ in 0..repeats {
                self.factor("b", b, floats);
                let (a, b, c) = (list("a", 0, a), list("b", 0, b), list("c", 0, c));
                emit!(self, "mma.sync.aligned.{shape}.row.col.{types} {c}, {a}, {b}, {c};");
            }
            if sum == "f16" {
                emit!(self, "mov.b32 {{h0, h1}}, c0; mov.b32 {{h2, h3}}, c1;");
            }
            for (n, result) in (tile..tile + 4).enumerate() {
                match sum {
                    "f32" => emit!(self, "cvt.rzi.ftz.s32.f32 t{result}, c{n};"),
                    "f16" => emit!(self, "cvt.rzi.s32.f16 t{result}, h{n};"),
                    _ if starts_at_zero => {
                        emit!(self, "mad.lo.u32 t{result}, c{n}, {scale}, t{result};")
                    }
                    _ => emit!(self, "mov.u32 t{result}, c{n};"),
                }
            }
            match self.rng.u32(..6) {
                0 => self.store_matrix(),
                1 | 2 => self.elementwise(),
                _ => {}
            }
        }
    }

    /// A factor for a later product, which may be in the loop's next iteration.
    pub(super) fn load_ahead(&mut self) {
        self.factor("k", 4, false);
        emit!(self, "mov.b32 {{low, high}}, k0;");
    }

    pub(super) fn factor(&mut self, name: &str, count: u32, floats: bool) {
        let offset = u32::from(floats) * 2 * WORDS + 128 * self.rng.u32(..3);
        let (tile, mask) = (self.tile(), if floats { SMALL_HALVES } else { u32::MAX });
        match self.rng.u32(..8) {
            0..3 => self.load_tiles(&list(name, 0, count), count, offset),
            3 | 4 => {
                let (stride, within) =
                    (pick(&mut self.rng, &["stride", "20"]), pick(&mut self.rng, &["q", "walk"]));
                emit!(self, "and.b32 x, {within}, 7; mad.lo.u32 x, g, {stride}, x;");
                emit!(self, "mad.wide.u32 at, x, 4, in; mad.lo.u32 x, x, 4, base;");
                let (space, address) =
                    pick(&mut self.rng, &[(".shared", "x"), (".global", "at"), ("", "at")]);
                for n in 0..count {
                    let offset = offset + n % 2 * 640 + n / 2 * 16;
                    emit!(self, "ld{space}.b32 {name}{n}, [{address}+{offset}];");
                }
            }
            5 => {
                emit!(self, "mov.b32 k0, {{low, high}};");
                (0..count).for_each(|n| emit!(self, "and.b32 {name}{n}, k{n}, {mask};"));
            }
            _ => {
                let order = pick(&mut self.rng, &[[0, 2, 1, 3], [0, 2, 1, 3], [3, 0, 0, 1]]);
                for n in 0..count {
                    emit!(self, "mul.lo.u32 x, t{}, 0x9e3779b1;", tile + order[n as usize]);
                    emit!(self, "and.b32 {name}{n}, x, {mask};");
                }
            }
        }
    }

    /// From padded rows, swizzled ones, ones that move with a loop, or any.
    fn load_tiles(&mut self, registers: &str, count: u32, offset: u32) {
        let tile = self.tile();
        emit!(self, "and.b32 y, lane, 15; shr.u32 x, lane, 4;");
        match self.rng.u32(..5) {
            0 => emit!(self, "mad.lo.u32 x, y, 5, x;"),
            1 => emit!(
                self,
                "xor.b32 x, x, y; xor.b32 x, x, warp; and.b32 x, x, 3; mad.lo.u32 x, y, 4, x;"
            ),
            2 => emit!(self, "mad.lo.u32 x, y, 2, x; xor.b32 x, x, walk; and.b32 x, x, 63;"),
            3 => emit!(self, "shr.u32 v0, stride, 2; mad.lo.u32 x, y, v0, x;"),
            _ => emit!(self, "and.b32 x, t{tile}, 63;"),
        }
        let form = format!("m8n8.x{count}{}", pick(&mut self.rng, &["", ".trans"]));
        if self.rng.bool() {
            emit!(self, "mad.lo.u32 x, x, 16, base;");
            emit!(self, "ldmatrix.sync.aligned.{form}.shared.b16 {registers}, [x+{offset}];");
        } else {
            emit!(
                self,
                "cvt.u64.u32 at, base; cvta.shared.u64 at, at; mad.wide.u32 at, x, 16, at;"
            );
            emit!(self, "ldmatrix.sync.aligned.{form}.b16 {registers}, [at+{offset}];");
        }
    }
}
