use super::*;
use std::os::unix::fs::{PermissionsExt, symlink};

fn key(number: u8) -> Hash {
    blake3::hash(&[number])
}

fn load(cache: &Cache, number: u8) -> Option<Vec<u8>> {
    cache.load(KERNELS, &key(number))
}

/// A cache whose entry 0 is there.
fn filled(limit: u64) -> (tempfile::TempDir, Cache) {
    let root = tempfile::tempdir().unwrap();
    let cache = Cache::new(root.path().join("new"), limit);
    assert_eq!(load(&cache, 0), None);
    cache.store(KERNELS, &key(0), &vec![1u8, 2, 3]);
    assert_eq!(load(&cache, 0), Some(vec![1, 2, 3]));
    (root, cache)
}

#[test]
fn damaged_and_misplaced_entries_are_misses() {
    let (_root, cache) = filled(1 << 20);
    let path = cache.path(KERNELS, &key(0));
    let good = fs::read(&path).unwrap();
    fs::copy(&path, cache.path(KERNELS, &key(1))).unwrap();
    assert_eq!(load(&cache, 1), None);
    for index in 0..good.len() {
        let mut flipped = good.clone();
        flipped[index] ^= 1;
        for bytes in [&flipped, &good[..index]] {
            fs::write(&path, bytes).unwrap();
            assert_eq!(load(&cache, 0), None, "byte {index}");
        }
    }
}

#[test]
fn a_link_or_a_pipe_is_a_miss_and_is_replaced() {
    let (root, cache) = filled(1 << 20);
    let (path, aside) = (cache.path(KERNELS, &key(0)), root.path().join("aside"));
    fs::rename(&path, &aside).unwrap();
    symlink(&aside, &path).unwrap();
    let pipe = cache.path(KERNELS, &key(1));
    assert!(std::process::Command::new("mkfifo").arg(pipe).status().unwrap().success());
    for number in [0, 1] {
        assert_eq!(load(&cache, number), None);
        cache.store(KERNELS, &key(number), &vec![9u8]);
        assert_eq!(load(&cache, number), Some(vec![9]));
    }
}

#[test]
fn what_others_can_write_is_neither_read_nor_added_to() {
    let (_root, cache) = filled(1 << 20);
    let (folder, file) = (cache.root.join(KERNELS), cache.path(KERNELS, &key(0)));
    for path in [&cache.root, &folder, &file] {
        let own = fs::metadata(path).unwrap().permissions();
        assert_eq!(own.mode() & 0o077, 0);
        for others in [0o020, 0o002] {
            fs::set_permissions(path, fs::Permissions::from_mode(own.mode() | others)).unwrap();
            assert_eq!(load(&cache, 0), None, "{path:?}");
            if path.is_dir() {
                cache.store(KERNELS, &key(1), &vec![9u8]);
                assert_eq!(usage(&cache.root).entries, 1);
            }
        }
        fs::set_permissions(path, own).unwrap();
    }
    assert!(load(&cache, 0).is_some());
}

#[test]
fn an_unwritable_cache_is_just_empty() {
    let (_root, cache) = filled(1 << 20);
    let under_a_file = Cache::new(cache.path(KERNELS, &key(0)), 1 << 20);
    under_a_file.store(KERNELS, &key(0), &vec![1u8]);
    assert_eq!(load(&under_a_file, 0), None);
}

#[test]
fn the_least_recently_used_entries_make_room() {
    let (_root, cache) = filled(10_000);
    let stranger = cache.root.join(KERNELS).join("notes");
    fs::write(&stranger, "not an entry").unwrap();
    for number in 1..=50 {
        cache.store(KERNELS, &key(number), &vec![number; 1000]);
        assert!(usage(&cache.root).bytes <= 10_000);
        assert!(load(&cache, 0).is_some(), "an entry in use was evicted");
    }
    let kept = Vec::from_iter((1..=50).filter(|&number| load(&cache, number).is_some()));
    assert_eq!(kept, Vec::from_iter(42..=50));

    cache.store(KERNELS, &key(51), &vec![0u8; 10_000]);
    assert_eq!(usage(&cache.root).entries, 10, "an entry that cannot fit displaced others");
    clear(&cache.root).unwrap();
    assert_eq!((usage(&cache.root), stranger.exists()), (Usage::default(), true));
}
