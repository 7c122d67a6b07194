//! The f32 arithmetic that a GPU's maker promises.

/// Two operations for each lane and cycle. `None` for the CPU, whose clock and units are not known.
pub fn nominal_gflops(target: &str, multiprocessors: u32, clock_khz: u32) -> Option<f64> {
    let lanes = match target {
        // These count packed operations.
        "gfx90a" | "gfx942" | "gfx950" => 128,
        _ if target.starts_with("gfx9") => 64,
        // A multiprocessor is two compute units, which from RDNA 3 on issue two operations at once.
        _ if target.starts_with("gfx10") => 128,
        _ if target.starts_with("gfx") => 256,
        "spirv" => 128,
        _ => return None,
    };
    Some(2.0 * f64::from(lanes * multiprocessors) * f64::from(clock_khz) / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The Radeon RX 7900 XTX, the RX 6900 XT, the Instinct MI300X and the Arc A770.
    #[test]
    fn the_makers_own_figures_come_out() {
        let teraflops =
            |target, count, khz| (nominal_gflops(target, count, khz).unwrap() / 1e3).round();
        assert_eq!(teraflops("gfx1100", 48, 2_500_000), 61.0);
        assert_eq!(teraflops("gfx1030", 40, 2_250_000), 23.0);
        assert_eq!(teraflops("gfx942", 304, 2_100_000), 163.0);
        assert_eq!(teraflops("spirv", 32, 2_400_000), 20.0);
    }
}
