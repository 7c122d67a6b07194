//! clang can keep a constant mode from deciding a branch, and results would not show it.

use anywarp_augment::{BUILT_IN, Selectors};
use anywarp_contract::texture::{Descriptor, Format, Geometry, Image, Sampler};
use anywarp_ptx::Module;

/// How many instructions are left for three fetches through a parameter and one through a reference.
fn size(fetch: &str, geometry: Geometry, format: Format, linear: bool) -> usize {
    let fetches = ["handle", "handle", "handle", "bound"].map(|it| fetch.replace("IMAGE", it));
    let text = format!(
        ".version 8.0 .target sm_80 .global .texref bound; .entry k(.param .u64 object) {{
        .reg .b64 handle; .reg .b32 x, v<4>; ld.param.u64 handle, [object]; {} }}",
        fetches.concat()
    );
    let module = Module::parse_with(vec![text], BUILT_IN).unwrap();
    let mut program = module.kernel("k").unwrap().program;
    let image = Image { geometry, format, channels: 1, size: [8, 8, 1], pitch: 32, levels: &[0] };
    let handle = Descriptor::texture(1, &image, &Sampler { linear, ..Sampler::default() }).handle();
    let (selectors, handle) = (Selectors::find(&program), handle.to_le_bytes());
    selectors.build_in(&selectors.read(&handle, &handle), &mut program);
    super::specialise(&mut program);
    anywarp_ptx::verify(&program).unwrap();
    program.functions[1..].iter().flat_map(|function| function.instructions()).count()
}

#[test]
fn a_known_mode_leaves_one_small_copy() {
    let fetch = "tex.1d.v4.f32.s32 {v0, v1, v2, v3}, [IMAGE, {x}];";
    let sample = "tex.2d.v4.f32.f32 {v0, v1, v2, v3}, [IMAGE, {x, x}];";
    for (size, most) in [
        (size(fetch, Geometry::Buffer, Format::F32, false), 60),
        (size(sample, Geometry::D2, Format::F32, false), 150),
        (size(sample, Geometry::D2, Format::U8, true), 300),
        (size(sample, Geometry::D2, Format::F32, true), 400),
    ] {
        assert!(size <= most, "{size} instructions, and not at most {most}");
    }
}
