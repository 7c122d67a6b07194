//! Finds the line of the program's own source behind an instruction, from `.loc` and `.file`.

use super::Module;
use crate::ir::Position;
use crate::syntax::Lexer;

impl Module {
    /// The file and the line for an instruction of a function, if it was built with `-lineinfo`.
    /// Then the places from which that was inlined, outwards.
    pub fn source_lines(&self, function: &str, at: Position) -> Vec<(String, u64)> {
        let is_before = |it: Position| (it.line, it.column) <= (at.line, at.column);
        let holds = |it: &&super::FunctionItem| {
            let text = &self.units[it.item.unit];
            let lines = |end| text[it.header.offset..end].matches('\n').count() as u32;
            let start = it.header.position();
            &*it.item.name == function
                && is_before(start)
                && it.end.is_some_and(|end| at.line <= start.line + lines(end))
        };
        let Some(function) = self.items.functions.iter().find(holds) else { return Vec::new() };
        let mut locations = Vec::new();
        let mut lexer = self.lexer(function);
        while !lexer.at_end() && is_before(lexer.mark().position()) {
            if lexer.eat_dotted("loc") {
                locations.extend(location(&mut lexer));
            } else if lexer.dotted().is_none() {
                lexer.skip_token();
            }
        }
        // The place of a call has its own `.loc` somewhere before, which names the next one out.
        let (mut chain, mut wanted) = (Vec::new(), locations.last().map(|(own, _)| *own));
        while let Some(place) = wanted {
            chain.push(place);
            let found = locations.iter().rposition(|(own, _)| *own == place);
            wanted = found.and_then(|index| locations.drain(index..).next()?.1);
        }
        let text = &self.units[function.item.unit];
        chain
            .into_iter()
            .filter_map(|[file, line, _]| Some((file_name(text, file)?, line)))
            .collect()
    }
}

/// A file's number, a line and a column.
type Place = [u64; 3];

/// What follows `.loc`: its place, and where it was inlined.
fn location(lexer: &mut Lexer) -> Option<(Place, Option<Place>)> {
    let place = |lexer: &mut Lexer| {
        Some([lexer.integer().ok()?, lexer.integer().ok()?, lexer.integer().ok()?])
    };
    let (own, mut caller) = (place(lexer)?, None);
    while lexer.eat(b',') {
        if lexer.identifier()? == "inlined_at" {
            caller = place(lexer);
        } else {
            lexer.dotted().or_else(|| lexer.identifier())?;
            lexer.displacement().ok()?;
        }
    }
    Some((own, caller))
}

fn file_name(text: &str, number: u64) -> Option<String> {
    text.match_indices(".file").find_map(|(start, word)| {
        let (index, rest) = text[start + word.len()..].lines().next()?.split_once('"')?;
        (index.trim().parse() == Ok(number)).then(|| rest.split('"').next().map(String::from))?
    })
}
