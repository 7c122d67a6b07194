//! Runs a case: each thread loads one row of inputs, runs the body, and stores a row of outputs.

use super::case::Case;
use super::image;
use super::number::{Type, register};
use crate::session::{Place, Session, addresses_of};
use anywarp_driver::abi::{self, CUlaunchAttribute, CUlaunchConfig};
use anywarp_driver::{Function, Launch, Result, call};
use std::collections::BTreeMap;
use std::{mem, ptr::null_mut};

const SCRATCH_BYTES_PER_ROW: usize = 32;

/// By the register, as the case's `results` are.
pub type Results = BTreeMap<String, Vec<u64>>;

/// A body may use `row`, `scratch` and `image` beside its own registers.
fn ptx(case: &Case) -> String {
    let (mut declarations, mut loads, mut stores) = (String::new(), String::new(), String::new());
    let inputs = case.inputs.keys().enumerate().map(|it| (it, true));
    for ((column, text), is_input) in
        inputs.chain(case.outputs.iter().enumerate().map(|it| (it, false)))
    {
        let ((name, kind), offset) = (register(text), column * case.rows() * 8);
        let bits = kind.bits();
        declarations += &match kind.is_predicate() {
            true => format!(".reg .pred {name};\n"),
            false => format!(".reg .b{bits} {name};\n"),
        };
        match (is_input, kind.is_predicate()) {
            (true, true) => {
                loads +=
                    &format!("ld.global.b32 %t0, [%in+{offset}]; setp.ne.b32 {name}, %t0, 0;\n")
            }
            (true, false) => loads += &format!("ld.global.b{bits} {name}, [%in+{offset}];\n"),
            (false, true) => {
                stores +=
                    &format!("selp.b32 %t0, 1, 0, {name}; st.global.b32 [%out+{offset}], %t0;\n")
            }
            (false, false) => stores += &format!("st.global.b{bits} [%out+{offset}], {name};\n"),
        }
    }
    let row = ["ctaid.y", "ctaid.x", "tid.x"].map(|index| {
        format!("mov.u32 %t0, %n{index}; mov.u32 %t1, %{index}; mad.lo.u32 row, row, %t0, %t1;\n")
    });
    let pointers =
        [("%in", "in", 8), ("%out", "out", 8), ("scratch", "own", SCRATCH_BYTES_PER_ROW)];
    let pointers = pointers.map(|(name, parameter, size)| {
        format!(
            "ld.param.u64 {name}, [{parameter}]; cvta.to.global.u64 {name}, {name}; \
            mad.wide.u32 {name}, row, {size}, {name};\n"
        )
    });
    let (Case { directives, body, .. }, row, pointers) = (case, row.concat(), pointers.concat());
    format!(
        ".version 8.7\n.target sm_90\n.address_size 64\n\
        .visible .entry run(.param .u64 in, .param .u64 out, .param .u64 own, .param .u64 object)\n\
        {directives}\n{{\n.reg .b32 row, %t<3>;\n.reg .b64 scratch, image, %in, %out;\n{declarations}\
        mov.u32 row, %ctaid.z;\n{row}{pointers}ld.param.u64 image, [object];\n\
        {loads}{{\n{body}\n}}\n{stores}ret;\n}}\n"
    )
}

pub fn run(session: &Session, case: &Case) -> Result<Results> {
    let (rows, bound) =
        (case.rows(), case.image.as_ref().map(|it| it.bind(session, case)).transpose()?);
    let function = session.kernel(&ptx(case), c"run")?;
    let inputs =
        Vec::from_iter(case.inputs.values().flat_map(|column| column.values.iter().copied()));
    let inputs = session.place(Place::Device, &inputs)?;
    // The scratch memory lies behind the outputs.
    let words = rows * case.outputs.len();
    let outputs =
        session.place(Place::Device, &vec![0u64; words + rows * SCRATCH_BYTES_PER_ROW / 8])?;
    let object = bound.as_ref().map_or(0, |it| it.object);
    launch(session, case, function, &[inputs, outputs, outputs + 8 * words as u64, object])?;
    session.driver.synchronize()?;

    let values = session.driver.download(outputs, words)?;
    let mut results =
        Results::from_iter(case.outputs.iter().cloned().zip(values.chunks(rows).map(Vec::from)));
    if let Some(image::Bound { image, array, .. }) = bound.filter(|_| case.reads_back) {
        let name = format!("image:b{}", Type::new(&image.format).bits());
        results.insert(name, image.read_back(session, array)?);
    }
    Ok(results)
}

fn launch(session: &Session, case: &Case, function: Function, arguments: &[u64]) -> Result<()> {
    let (threads, mut arguments) = (case.block.unwrap_or(32), addresses_of(arguments));
    let grid = case.grid.unwrap_or([case.rows() as u32 / threads, 1, 1]);
    // SAFETY: the kernel has a row of each buffer for each thread. Zeros are valid in C's structs.
    unsafe {
        let Some([x, y, z]) = case.cluster else {
            let launch = Launch::new(function, grid, [threads, 1, 1]);
            return session.driver.launch(&Launch { arguments: &arguments, ..launch });
        };
        let mut attribute =
            CUlaunchAttribute { id: abi::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, ..mem::zeroed() };
        let size = &mut attribute.value.clusterDim;
        (size.x, size.y, size.z) = (x, y, z);
        let mut config = CUlaunchConfig { attrs: &mut attribute, numAttrs: 1, ..mem::zeroed() };
        [config.gridDimX, config.gridDimY, config.gridDimZ] = grid;
        [config.blockDimX, config.blockDimY, config.blockDimZ] = [threads, 1, 1];
        call!(
            session.driver,
            cuLaunchKernelEx(&config, function.0, arguments.as_mut_ptr().cast(), null_mut())
        )
    }
}
