//! The machine's GPUs, as the report lists them.

use anywarp_runtime::{back_end, cards};
use serde::Serialize;

/// Listed too, though no back end runs on it.
const NVIDIA: (&str, cards::Pci) = ("nvidia", ("0x10de", &["0x03", "0x12"]));

#[derive(Serialize)]
pub struct Card {
    pub address: String,
    pub vendor: &'static str,
    pub id: String,
    pub driver: Option<String>,
}

pub fn find() -> Vec<Card> {
    let known = back_end::ALL.iter().filter_map(|it| Some((it.name, it.pci?))).chain([NVIDIA]);
    let listed = |cards::Card { address, vendor, id, driver }| Card { address, vendor, id, driver };
    cards::find(&Vec::from_iter(known)).into_iter().map(listed).collect()
}
