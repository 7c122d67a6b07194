//! What bounds this process's memory: the machine, its cgroups, and `ulimit`.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub total: u64,
    pub left: u64,
}

/// The files of one version of cgroups.
struct Version {
    limit: &'static str,
    usage: &'static str,
    /// In `memory.stat`, what Linux reclaims before it kills a process.
    cached: [&'static str; 2],
}

const V1: Version = Version {
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    cached: ["total_active_file", "total_inactive_file"],
};
const V2: Version = Version {
    limit: "memory.max",
    usage: "memory.current",
    cached: ["active_file", "inactive_file"],
};

pub struct Limits {
    proc: PathBuf,
    /// The process's group and those above it, as far as they are mounted.
    groups: Vec<(PathBuf, &'static Version)>,
}

/// From a line like `MemTotal: 16 kB` or `active_file 4096`.
fn bytes_named(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|word| word.trim_end_matches(':') == name)?;
        let number: u64 = words.next()?.parse().ok()?;
        Some(if words.next() == Some("kB") { number << 10 } else { number })
    })
}

fn read(path: PathBuf) -> String {
    read_to_string(path).unwrap_or_default()
}

/// The folders that one line of `mountinfo` has for the groups in `/proc/self/cgroup`.
fn groups_under(mount: &str, memberships: &str) -> Option<Vec<(PathBuf, &'static Version)>> {
    let has = |list: &str, item| list.split(',').any(|it| it == item);
    let (place, kind) = mount.split_once(" - ")?;
    let (controller, version) = match Vec::from_iter(kind.split(' '))[..] {
        ["cgroup2", ..] => ("", &V2),
        ["cgroup", _, options] if has(options, "memory") => ("memory", &V1),
        _ => return None,
    };
    let group = memberships.lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        has(controllers, controller).then_some(Path::new(group))
    })?;
    let mut paths = place.split(' ').skip(3).map(|path| path.replace(r"\040", " "));
    let (root, folder) = (paths.next()?, PathBuf::from(paths.next()?));
    let below = group.strip_prefix(root).ok()?;
    Some(below.ancestors().map(|path| (folder.join(path), version)).collect())
}

impl Limits {
    pub fn find(proc: &Path) -> Self {
        let [mounts, memberships] =
            ["self/mountinfo", "self/cgroup"].map(|name| read(proc.join(name)));
        let groups = mounts.lines().filter_map(|mount| groups_under(mount, &memberships));
        Self { proc: proc.into(), groups: groups.flatten().collect() }
    }

    /// The tightest of the limits on pages that have been touched, which other processes share.
    pub fn on_pages(&self) -> Limit {
        let machine = read(self.proc.join("meminfo"));
        let total = bytes_named(&machine, "MemTotal").unwrap_or_else(super::host::memory_bytes);
        let mut least =
            Limit { total, left: bytes_named(&machine, "MemAvailable").unwrap_or(total) };
        for (folder, version) in &self.groups {
            let number = |name| read(folder.join(name)).trim().parse::<u64>().ok();
            let Some(own) = number(version.limit) else { continue };
            let statistics = read(folder.join("memory.stat"));
            // This covers groups above the mount too.
            let limit =
                own.min(bytes_named(&statistics, "hierarchical_memory_limit").unwrap_or(own));
            let cached = version.cached.iter().flat_map(|it| bytes_named(&statistics, it)).sum();
            let used = number(version.usage).unwrap_or(0).saturating_sub(cached);
            least.total = least.total.min(limit);
            least.left = least.left.min(limit.saturating_sub(used));
        }
        least
    }

    /// Those of `ulimit -v` and `ulimit -d`, which count pages whether or not they are touched.
    pub fn on_mappings(&self) -> impl Iterator<Item = Limit> {
        let resources = [(libc::RLIMIT_AS, "VmSize"), (libc::RLIMIT_DATA, "VmData")];
        resources.into_iter().filter_map(|(resource, usage)| {
            let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
            // SAFETY: the call only fills the structure.
            unsafe { libc::getrlimit(resource, &mut limit) };
            let total = Some(limit.rlim_cur).filter(|&it| it != libc::RLIM_INFINITY)?;
            Some(Limit { total, left: total.saturating_sub(self.own_bytes(usage)) })
        })
    }

    /// A size in `/proc/self/status`.
    pub fn own_bytes(&self, name: &str) -> u64 {
        bytes_named(&read(self.proc.join("self/status")), name).unwrap_or(0)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use std::fs;

    /// A folder that stands for `/proc` and the mounts, with `@` for its own path in the files.
    pub fn machine(files: &[(&str, &str)]) -> (tempfile::TempDir, Limits) {
        let root = tempfile::tempdir().unwrap();
        let memory = [("meminfo", "MemTotal: 8388608 kB\nMemFree: 1 kB\nMemAvailable: 4194304 kB")];
        for (name, text) in memory.iter().chain(files) {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text.replace('@', root.path().to_str().unwrap())).unwrap();
        }
        let limits = Limits::find(root.path());
        (root, limits)
    }

    #[test]
    fn every_group_above_the_process_counts() {
        let (_root, limits) = machine(&[
            ("self/mountinfo", r"30 1 0:2 / @/all\040groups rw shared:4 - cgroup2 cgroup2 rw"),
            ("self/cgroup", "0::/pod/job/step\n"),
            ("all groups/pod/job/step/memory.max", "max\n"),
            ("all groups/pod/job/memory.max", "5000\n"),
            ("all groups/pod/job/memory.current", "1000\n"),
            ("all groups/pod/memory.max", "9000\n"),
            ("all groups/pod/memory.current", "8000\n"),
            ("all groups/pod/memory.stat", "anon 7000\ninactive_file 300\nactive_file 400\n"),
            ("all groups/other/memory.max", "10\n"),
        ]);
        assert_eq!(limits.on_pages(), Limit { total: 5000, left: 1700 });
    }

    #[test]
    fn a_container_has_its_own_group_of_version_1_mounted() {
        let mounts = "1 1 0:1 / @/cpu rw - cgroup cgroup rw,cpu\n\
            2 1 0:2 /docker/a @/memory rw - cgroup cgroup rw,memory\n\
            3 1 0:3 / @/unified rw - cgroup2 cgroup2 rw";
        let (_root, limits) = machine(&[
            ("self/mountinfo", mounts),
            ("self/cgroup", "2:cpu:/\n1:memory:/docker/a/job\n0::/\n"),
            ("memory/job/memory.limit_in_bytes", "3000\n"),
            ("memory/job/memory.usage_in_bytes", "1000\n"),
            ("memory/job/memory.stat", "inactive_file 1\ntotal_inactive_file 200\n"),
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/memory.stat", "hierarchical_memory_limit 2500\n"),
        ]);
        assert_eq!(limits.on_pages(), Limit { total: 2500, left: 2200 });
    }
}
