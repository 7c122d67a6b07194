//! Takes an object's functions apart, so that each can go into other images by itself.

use super::{File, Image, bug};
use anywarp_contract::CompileError;
use object::{Object, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// An x86-64 function that calls no other by name.
pub struct Routine {
    pub code: Vec<u8>,
    /// Those of its whole object. They must start at a cache line.
    pub constants: Rc<[u8]>,
    /// Where the code has a distance to a constant, as if code and constants both started at 0.
    references: Vec<usize>,
}

impl Routine {
    pub fn reads_constants(&self) -> bool {
        !self.references.is_empty()
    }

    /// For an image that has the routine's constants at `constants`.
    pub fn append_to(&self, image: &mut Vec<u8>, constants: usize) {
        let start = image.len();
        image.extend(&self.code);
        shift(&mut image[start..], &self.references, constants.wrapping_sub(start));
    }
}

fn shift(code: &mut [u8], references: &[usize], by: usize) {
    for &place in references {
        let distance = code[place..].first_chunk_mut().expect("a distance has four bytes");
        *distance = u32::from_le_bytes(*distance).wrapping_add(by as u32).to_le_bytes();
    }
}

pub fn routines(object: &[u8], names: &[String]) -> Result<Vec<Routine>, CompileError> {
    let file = File::parse(object).map_err(bug)?;
    let image = Image::link(&file, 1)?;
    let constants: Rc<[u8]> = image.bytes[image.constants.clone()].into();
    let mut places = Vec::new();
    for section in file.sections() {
        let Some(start) = image.start(section.index()) else { continue };
        places.extend(section.relocations().map(|(offset, _)| start + offset as usize));
    }
    places.sort_unstable();
    let symbols = FxHashMap::from_iter(file.symbols().filter_map(|it| Some((it.name().ok()?, it))));
    let routine = |name: &String| {
        let symbol = symbols.get(name.as_str()).ok_or_else(|| bug(format!("no symbol {name}")))?;
        let start = image.address(symbol)?;
        let end = start + symbol.size() as usize;
        let [first, last] = [start, end].map(|bound| places.partition_point(|&it| it < bound));
        let references = Vec::from_iter(places[first..last].iter().map(|it| it - start));
        let mut code = image.bytes[start..end].to_vec();
        shift(&mut code, &references, start);
        Ok(Routine { code, constants: constants.clone(), references })
    };
    names.iter().map(routine).collect()
}
