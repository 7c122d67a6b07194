//! A short run that needs no fuzzer.

use anywarp_fuzz::TARGETS;

#[test]
fn seeds_are_accepted_and_their_mutants_do_not_panic() {
    const MUTANTS: usize = 3000;
    let mut state = 1u64;
    let mut random = |bound: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    };
    for target in TARGETS {
        let mut seeds = (target.seeds)();
        let all = seeds.len();
        seeds.retain(|seed| (target.run)(seed));
        // A kernel that was cut from its file may lack what it calls.
        assert!(
            seeds.len() == all || (target.name == "ptx" && 2 * seeds.len() > all),
            "{}",
            target.name
        );
        let mut refused = 0;
        for _ in 0..MUTANTS {
            let mut mutant = seeds[random(seeds.len())].clone();
            let (at, other) = (random(mutant.len()), random(mutant.len()));
            match random(3) {
                0 => mutant[at] = random(256) as u8,
                1 => mutant[at] = mutant[other],
                _ => drop(mutant.drain(at..mutant.len().min(at + random(16)))),
            }
            refused += usize::from(!(target.run)(&mutant));
        }
        assert!(0 < refused && refused < MUTANTS, "{} refused {refused}", target.name);
    }
}
