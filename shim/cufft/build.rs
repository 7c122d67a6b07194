//! Lists the exports that `src/api` does not define, each with what it is part of.

fn main() -> std::io::Result<()> {
    anywarp_common::exports::list_missing("cufft", |name, _| {
        let is_among = |words: &[&str]| words.iter().any(|word| name.contains(word));
        let kind = match () {
            () if is_among(&["Callback"]) => "callback",
            () if is_among(&["Guru", "Debug", "CS"]) => "undocumented",
            () => "several_gpus",
        };
        format!("missing!({kind} {name});")
    })
}
