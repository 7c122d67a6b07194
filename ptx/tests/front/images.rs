//! Fatbins and ELF files, built here.

use anywarp_ptx::image::{Error, fatbin_size, find_ptx, linked, lowest_capability, ptx_targets};
use object::{Architecture, BinaryFormat, Endianness, SectionKind};
use std::io::Cursor;

const PTX: u16 = 1;
const CUBIN: u16 = 2;
const PLAIN: u64 = 0;
const ZLIB: u64 = 0x1000;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const ONE_ARCHITECTURE: u64 = 0x10_0000;

fn text(target: u32) -> String {
    format!(".version 8.0\n.target sm_{target}\n{}", "// repeated\n".repeat(5))
}

fn entry(kind: u16, target: u32, flags: u64) -> Vec<u8> {
    let plain = format!("{}\0", text(target)).into_bytes();
    let mut payload = match flags {
        ZLIB => miniz_oxide::deflate::compress_to_vec_zlib(&plain, 6),
        LZ4 => lz4_flex::block::compress(&plain),
        ZSTD => zstd::bulk::compress(&plain, 1).unwrap(),
        _ => plain.clone(),
    };
    let packed_size = payload.len() as u32;
    payload.resize(payload.len().next_multiple_of(8) + 8, 0);
    let mut header = vec![0; 72];
    let mut put = |at: usize, bytes: &[u8]| header[at..at + bytes.len()].copy_from_slice(bytes);
    put(0, &kind.to_le_bytes());
    put(4, &72u32.to_le_bytes());
    put(8, &payload.len().to_le_bytes());
    put(16, &packed_size.to_le_bytes());
    put(28, &target.to_le_bytes());
    put(40, &flags.to_le_bytes());
    put(56, &plain.len().to_le_bytes());
    [header, payload].concat()
}

fn fatbin(entries: &[Vec<u8>]) -> Vec<u8> {
    let entries = entries.concat();
    [&[0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0], &entries.len().to_le_bytes()[..], &entries].concat()
}

fn elf(section: &str, data: &[u8]) -> Vec<u8> {
    let mut file =
        object::write::Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let section = file.add_section(Vec::new(), section.into(), SectionKind::ReadOnlyData);
    file.append_section_data(section, data, 8);
    file.write().unwrap()
}

#[test]
fn the_highest_target_at_or_below_the_capability_wins_else_the_lowest() {
    let image = fatbin(&[
        entry(PTX, 90, ZSTD),
        entry(CUBIN, 86, PLAIN),
        entry(PTX, 60, PLAIN),
        entry(PTX, 80, LZ4),
    ]);
    for (capability, target) in [(50, 60), (79, 60), (80, 80), (89, 80), (120, 90)] {
        assert_eq!(find_ptx(&image, capability), Ok(vec![text(target)]));
    }
    assert_eq!(ptx_targets(&image), Ok(vec![90, 60, 80]));
    assert_eq!(fatbin_size(image.first_chunk().unwrap()), Some(image.len()));
    assert_eq!(fatbin_size(b".version 8.0    "), None);
}

#[test]
fn text_ends_at_its_padding() {
    assert_eq!(find_ptx(format!("{}\0\0junk", text(80)).as_bytes(), 86), Ok(vec![text(80)]));
    assert!(matches!(find_ptx(b"hello", 86), Err(Error::Invalid(_))));
}

#[test]
fn a_host_file_gives_one_text_for_each_fatbin_with_ptx() {
    let [a, b, c] =
        [entry(PTX, 70, LZ4), entry(CUBIN, 80, PLAIN), entry(PTX, 80, ZSTD)].map(|e| fatbin(&[e]));
    let data = [a, vec![0; 8], b, c].concat();
    assert_eq!(find_ptx(&elf(".nv_fatbin", &data), 86), Ok(vec![text(70), text(80)]));
    assert!(matches!(find_ptx(&elf(".rodata", &data), 86), Err(Error::Invalid(_))));
}

#[test]
fn a_file_needs_the_capability_that_loads_each_of_its_fatbins() {
    let needed = |section, fatbins: &[&[(u16, u32, u64)]]| {
        let build = |entries: &&[(u16, u32, u64)]| {
            fatbin(&entries.iter().map(|it| entry(it.0, it.1, it.2)).collect::<Vec<_>>())
        };
        let data: Vec<_> = fatbins.iter().flat_map(build).collect();
        lowest_capability(Cursor::new(elf(section, &data))).unwrap()
    };
    let (wide, new) = (&[(PTX, 120, LZ4), (PTX, 70, LZ4)], &[(CUBIN, 60, PLAIN), (PTX, 90, ZSTD)]);
    assert_eq!(needed(".nv_fatbin", &[wide]), Some(70));
    assert_eq!(needed(".nv_fatbin", &[new, wide]), Some(90));
    assert_eq!(needed(".nv_fatbin", &[wide, &[(PTX, 90, ONE_ARCHITECTURE)]]), Some(70));
    assert_eq!(needed(".nv_fatbin", &[&[(CUBIN, 90, PLAIN)]]), None);
    assert_eq!(needed("__nv_relfatbin", &[new, &[(PTX, 121, LZ4)]]), Some(90));
    // With a cubin for the default capability, the PTX must be no older than its generation.
    let beside = |ptx: &[u32]| {
        let ptx = ptx.iter().map(|&target| (PTX, target, PLAIN));
        needed(".nv_fatbin", &[&Vec::from_iter(ptx.chain([(CUBIN, 80, PLAIN)]))])
    };
    let chosen = [&[50, 120][..], &[50, 90, 120], &[50, 80, 120], &[50, 75]].map(beside);
    assert_eq!(chosen, [120, 90, 80, 50].map(Some));
    assert_eq!(needed(".rodata", &[new]), None);
}

#[test]
fn a_cubin_gives_the_lines_that_it_carries() {
    let mut cubin = elf(".nv_debug_ptx_txt.17", b"\0.version 8.0\0.target sm_80\0");
    cubin[18] = 190;
    assert_eq!(find_ptx(&cubin, 86), Ok(vec!["\n.version 8.0\n.target sm_80\n".into()]));
}

#[test]
fn saved_linked_images_keep_their_meaning() {
    let saved = b"\x7fAWL\x01\0\0\0\x17\0\0\0\0\0\0\0one\0to\0";
    let units = vec!["one".to_owned(), "to".to_owned()];
    assert_eq!(linked::write(&units), saved);
    assert_eq!(find_ptx(saved, 86), Ok(units));
    assert!((0..saved.len()).all(|end| find_ptx(&saved[..end], 86).is_err()));
}

#[test]
fn machine_code_alone_says_how_to_rebuild() {
    let without_ptx = fatbin(&[entry(CUBIN, 80, PLAIN)]);
    let mut cubin = elf(".text", &[]);
    cubin[18] = 190;
    for image in [elf(".nv_fatbin", &without_ptx), without_ptx, cubin] {
        let error = find_ptx(&image, 86).unwrap_err();
        assert!(matches!(error, Error::NoPtx { .. }));
        assert!(error.to_string().contains("`-gencode arch=compute_86,code=compute_86`"));
    }
}

#[test]
fn each_packing_is_read_and_an_unknown_one_is_named() {
    for flags in [ZLIB, LZ4, ZSTD] {
        let mut entry = entry(PTX, 80, flags);
        assert_eq!(find_ptx(&fatbin(&[entry.clone()]), 86), Ok(vec![text(80)]));
        entry[40..48].copy_from_slice(&0x4000u64.to_le_bytes());
        let mut without_sizes = entry.clone();
        without_sizes[56..64].fill(0);
        // LZ4 leaves the first line as it is, so only the sizes tell.
        for entry in [entry].into_iter().chain((flags != LZ4).then_some(without_sizes)) {
            let message = find_ptx(&fatbin(&[entry]), 86).unwrap_err().to_string();
            assert!(message.contains("packed in an unknown way (flags 0x4000)"), "{message}");
        }
    }
}

#[test]
fn a_wrong_or_huge_size_is_refused() {
    for flags in [ZLIB, LZ4, ZSTD] {
        for size in [10, 1000, u64::MAX] {
            let mut entry = entry(PTX, 80, flags);
            entry[56..64].copy_from_slice(&size.to_le_bytes());
            assert!(matches!(find_ptx(&fatbin(&[entry]), 86), Err(Error::Invalid(_))));
        }
    }
}

#[test]
fn damage_never_panics() {
    for flags in [PLAIN, ZLIB, LZ4, ZSTD] {
        let fatbin = fatbin(&[entry(CUBIN, 80, PLAIN), entry(PTX, 80, flags)]);
        for image in [elf(".nv_fatbin", &fatbin), fatbin] {
            for at in 0..image.len() {
                assert!(find_ptx(&image[..at], 86).is_err());
                for byte in [0, 0x7f, 0xff] {
                    let mut damaged = image.clone();
                    damaged[at] = byte;
                    assert!(find_ptx(&damaged, 86).ok().is_none_or(|texts| texts.len() == 1));
                }
            }
        }
    }
}
