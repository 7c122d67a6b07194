//! The state behind `cuLinkCreate`.

use crate::handle::{Handle, Table};
use crate::{Context, Error, Result, driver};
use anywarp_augment::BUILT_IN;
use anywarp_ptx::{image, link::Link};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Instant;

static LINKERS: Table<Arc<Mutex<Linker>>> = Table::new("link state");

pub struct Linker {
    link: Link,
    /// Each result stays where it is until the linker is destroyed.
    images: Vec<Vec<u8>>,
    /// Tells the program how a step went.
    report: Report,
}

/// Gets the milliseconds that a step took, and its warnings or its error.
pub type Report = Box<dyn FnMut(f32, std::result::Result<&str, &Error>) + Send>;

impl Linker {
    pub fn create(report: Report) -> Result<Handle> {
        Context::current()?;
        let (link, images) = (Link::new(driver::get()?.capability, BUILT_IN), Vec::new());
        Ok(LINKERS.add(Arc::new(Mutex::new(Self { link, images, report }))))
    }

    pub fn destroy(handle: Handle) -> Result<()> {
        driver::get().and_then(|_| LINKERS.remove(handle)).map(drop)
    }

    /// Runs a step that gives its warnings, and reports how it went.
    pub fn step(handle: Handle, step: impl FnOnce(&mut Self) -> Result<String>) -> Result<()> {
        let linker = driver::get().and_then(|_| LINKERS.get(handle))?;
        let (mut linker, start) = (linker.lock(), Instant::now());
        let outcome = step(&mut linker);
        (linker.report)(start.elapsed().as_secs_f32() * 1e3, outcome.as_deref());
        outcome.map(drop)
    }

    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.link.add(bytes)?)
    }

    /// Returns how many of its members were left out for having no PTX.
    pub fn add_library(&mut self, bytes: &[u8]) -> Result<usize> {
        Ok(self.link.add_library(bytes)?)
    }

    /// The image, and a line for each kernel in it that anywarp will refuse to launch.
    pub fn complete(&mut self) -> Result<(&[u8], String)> {
        let linked = self.link.complete()?;
        Ok((self.images.push_mut(image::linked::write(&linked.units)), linked.warnings))
    }
}
