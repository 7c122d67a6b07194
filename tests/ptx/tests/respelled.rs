//! The run-tests as people might save or type them mean what the clean files mean.

use anywarp_augment::BUILT_IN;
use anywarp_ptx::ir::Program;
use anywarp_ptx::{Module, image};
use anywarp_ptx_tests::format::RunTest;
use anywarp_ptx_tests::runner::assemble;
use std::{env, fs, path::Path};

/// Applies `change` to each line outside comments, unless it has a string.
fn by_line(text: &str, change: impl Fn(&str) -> String) -> String {
    let code = text
        .lines()
        .map(|line| if line.contains('"') { line } else { line.split("//").next().unwrap() });
    code.map(|line| if line.contains('"') || line.starts_with(".version") { line.into() } else { change(line) } + "\n").collect()
}

/// Rewrites each whole number that is an instruction's last operand.
fn numbers(text: &str, spell: fn(u64) -> String) -> String {
    let statement = |it: &str| match it
        .rsplit_once(", ")
        .map(|(rest, last)| (rest, last.trim_end_matches(';')))
    {
        Some((rest, last))
            if it.ends_with(';') && !it.trim().starts_with('.') && !last.starts_with('0') =>
        {
            last.parse::<u32>()
                .map_or(it.into(), |number| format!("{rest}, {};", spell(number.into())))
        }
        _ => it.to_owned(),
    };
    by_line(text, |line| line.split_inclusive(';').map(statement).collect())
}

type Respelling = (&'static str, fn(&str) -> String);

const RESPELLINGS: [Respelling; 11] = [
    ("CRLF", |text| text.replace('\n', "\r\n")),
    ("no last line break", |text| text.trim_end().into()),
    ("tabs", |text| by_line(text, |line| line.replace(' ', "\t"))),
    ("a word on each line", |text| {
        by_line(text, |line| line.replace(", ", "\n,\n").replace(';', "\n;"))
    }),
    ("block comments", |text| by_line(text, |line| line.replace(' ', " /* } ; \" // */ "))),
    ("comments without spaces", |text| by_line(text, |line| line.replace(", ", "/**/,/*{*/"))),
    ("line comments", |text| by_line(text, |line| line.replace(", ", ", // ; } \" /*\n"))),
    ("octal", |text| numbers(text, |number| format!("0{number:o}"))),
    ("hexadecimal", |text| numbers(text, |number| format!("0X{number:X}U"))),
    ("expressions", |text| numbers(text, |number| format!("({number} * 6 + 2) / (1 << 1) / 3"))),
    ("nested scopes", |text| {
        let is_plain = |line: &str| {
            line.trim().starts_with("mov.") && line.trim().ends_with(';') && !line.contains(':')
        };
        by_line(
            text,
            |line| if is_plain(line) { format!("{{ {{ {line} }} }}") } else { line.into() },
        )
    }),
];

fn meaning(text: &str) -> Vec<Result<Program, String>> {
    let module =
        Module::parse_with(image::find_ptx(text.as_bytes(), 86).unwrap(), BUILT_IN).unwrap();
    let program = |name| {
        let mut program = module.kernel(name).map_err(|error| error.cause().to_owned())?.program;
        let blocks = program.functions.iter_mut().flat_map(|function| &mut function.blocks);
        blocks
            .flat_map(|block| &mut block.instructions)
            .for_each(|it| it.position = Default::default());
        Ok(program)
    };
    module.kernel_names().map(program).collect()
}

fn cases() -> impl Iterator<Item = (String, String)> {
    let families = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("cases")).unwrap();
    families.flat_map(|family| fs::read_dir(family.unwrap().path()).unwrap()).map(|file| {
        let path = file.unwrap().path();
        (
            path.display().to_string(),
            RunTest::parse(&fs::read_to_string(path).unwrap()).unwrap().case.job.ptx,
        )
    })
}

fn every_spelling_gives_the_same_program() {
    // It tests spellings itself, with comments that span lines.
    for (file, text) in cases().filter(|(file, _)| !file.ends_with("control/syntax.ptx")) {
        let clean = meaning(&text);
        for (name, respell) in RESPELLINGS {
            assert!(meaning(&respell(&text)) == clean, "{file} with {name}");
        }
    }
}

fn ptxas_accepts_the_spellings() {
    let toolkit = anywarp_harness::cases::setting("ANYWARP_TEST_CUDA12");
    let (_, text) = cases().find(|(file, _)| file.ends_with("memory/wrapping.ptx")).unwrap();
    for (name, respell) in RESPELLINGS {
        assert_ne!(respell(&text), text, "{name} changes nothing");
        assemble(toolkit.as_ref(), &respell(&text))
            .unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}

anywarp_harness::main!(every_spelling_gives_the_same_program, ptxas_accepts_the_spellings,);
