//! Valid inputs for each target.

use anywarp_contract::{
    CompileError, CompiledKernel, Response, Variant, amd, cpu, intel, protocol,
};
use anywarp_ptx::image::linked;
use object::{Architecture, BinaryFormat, Endianness, SectionKind};
use std::{fs, path::Path};

const TEXT: &str = ".version 8.0\n.target sm_80\n.address_size 64\n.file 1 \"a.cu\"\n\
    .entry k(.param .u64 p) {\n.reg .u64 a;\n.loc 1 2 3\n.loc 1 5 1, function_name f, inlined_at 1 2 3\n\
    ld.param.u64 a, [p];\nret;\n}\n";

/// The run-tests without their comments. A table's function becomes a kernel, so that it is read.
pub fn ptx() -> Vec<Vec<u8>> {
    let families = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../ptx/cases"));
    let files = families.into_iter().flatten().flatten().flat_map(|it| fs::read_dir(it.path()));
    let mut seeds = vec![TEXT.into()];
    for text in files.flatten().flatten().filter_map(|file| fs::read_to_string(file.path()).ok()) {
        let start = text.find("\n.address_size 64").map_or(0, |at| at + "\n.address_size 64".len());
        let plain = |text: &str| {
            String::from_iter(
                text.lines()
                    .flat_map(|line| [line.split("//").next().unwrap_or(line).trim(), "\n"]),
            )
        };
        // Short inputs are tried many times faster.
        for piece in text[start..].split_inclusive("\n}\n").filter(|piece| piece.contains('{')) {
            let is_table = !piece.contains(".entry") && piece.contains("()");
            let piece = if is_table { piece.replace(".func", ".entry") } else { piece.to_owned() };
            seeds.push((plain(&text[..start]) + &plain(&piece)).into());
        }
        seeds.push(plain(&text).into());
    }
    seeds
}

fn fatbin(kind: u16, plain: &[u8]) -> [Vec<u8>; 3] {
    let zstd = zstd::bulk::compress(plain, 1).expect("it compresses");
    [(0u64, plain.to_vec()), (0x2000, lz4_flex::block::compress(plain)), (0x8000, zstd)].map(
        |(flags, payload)| {
            let mut header = [0; 64];
            let mut put =
                |at: usize, bytes: &[u8]| header[at..][..bytes.len()].copy_from_slice(bytes);
            put(0, &kind.to_le_bytes());
            put(4, &[64]);
            put(8, &payload.len().to_le_bytes());
            put(16, &payload.len().to_le_bytes());
            put(28, &[80]);
            put(40, &flags.to_le_bytes());
            put(56, &plain.len().to_le_bytes());
            let size = (header.len() + payload.len()).to_le_bytes();
            [&[0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0], &size[..], &header, &payload].concat()
        },
    )
}

fn elf(section: &str, data: &[u8]) -> Vec<u8> {
    let mut file =
        object::write::Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let section = file.add_section(Vec::new(), section.into(), SectionKind::ReadOnlyData);
    file.append_section_data(section, data, 8);
    file.write().expect("it is a valid object")
}

fn cubin() -> Vec<u8> {
    const MACHINE_CUDA: u8 = 190;
    let mut cubin = elf(".nv_debug_ptx_txt", TEXT.replace('\n', "\0").as_bytes());
    cubin[18] = MACHINE_CUDA;
    cubin
}

pub fn fatbins() -> Vec<Vec<u8>> {
    let linked = linked::write(&[TEXT.into(), TEXT.into()]);
    [fatbin(1, TEXT.as_bytes()), fatbin(2, &cubin())]
        .into_iter()
        .flatten()
        .chain([linked])
        .collect()
}

pub fn cubins() -> Vec<Vec<u8>> {
    let fatbins = fatbin(1, TEXT.as_bytes()).concat();
    let object = elf("__nv_relfatbin", &fatbins);
    let header = format!("!<arch>\n{:<48}{:<10}`\n", "a.o/", object.len());
    vec![cubin(), elf(".nv_fatbin", &fatbins), [header.as_bytes(), &object].concat(), object]
}

pub fn entries() -> Vec<Vec<u8>> {
    let schedule =
        cpu::Schedule::Parking { register_bytes: 448, scalars: vec![vec![], vec![448, 456]] };
    let spirv = intel::Image {
        code: vec![3, 2, 35, 7],
        doubles: false,
        dpas: None,
        variant: Variant::Slab,
        work_items: 32,
        arguments: Vec::new(),
        fixed_shared_bytes: 16,
        reports: true,
    };
    let responses: [Response; 4] = [
        Ok(CompiledKernel::Cpu(cpu::Image {
            code: vec![0xc3],
            entry: 0,
            threads: 32,
            frame_bytes: 512,
            argument_align: 16,
            sizes: Some(vec![64]),
            schedule,
        })),
        Ok(CompiledKernel::Amd(amd::Image { code: vec![1, 2, 3], ..Default::default() })),
        Ok(CompiledKernel::Spirv(spirv)),
        Err(CompileError::Unsupported { what: "`wgmma`".into(), line: 3 }),
    ];
    responses.iter().map(protocol::encode).collect()
}
