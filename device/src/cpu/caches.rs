//! The size of the processor's last level of cache.

use std::sync::LazyLock;

/// Of all the caches that the process's cores use, or `u64::MAX` if Linux does not say.
pub static BYTES: LazyLock<u64> = LazyLock::new(|| {
    let level = |index| {
        let read = |name| {
            std::fs::read_to_string(format!(
                "/sys/devices/system/cpu/cpu0/cache/index{index}/{name}"
            ))
        };
        let cores = super::affinity::parallelism()?.get() as u64;
        together(&read("size").ok()?, &read("shared_cpu_map").ok()?, cores)
    };
    [3, 2].into_iter().find_map(level).unwrap_or(u64::MAX)
});

/// `sharers` is the hexadecimal mask of the cores that use one cache.
fn together(size: &str, sharers: &str, cores: u64) -> Option<u64> {
    let kibibytes: u64 = size.trim().strip_suffix('K')?.parse().ok()?;
    let sharers: u32 = sharers.chars().filter_map(|it| it.to_digit(16)).map(u32::count_ones).sum();
    (sharers > 0).then(|| (kibibytes << 10) * cores.div_ceil(sharers.into()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_group_of_cores_adds_its_cache() {
        let size = |cores| super::together("32768K\n", "00000000,00ff00ff\n", cores);
        assert_eq!([2, 16, 17].map(size), [32 << 20, 32 << 20, 64 << 20].map(Some));
    }
}
