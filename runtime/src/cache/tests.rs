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

fn write(path: PathBuf, bytes: &[u8]) -> PathBuf {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    path
}

#[test]
fn look_alikes_outlast_eviction_and_clearing() {
    let (root, cache) = filled(10_000);
    let (entry, mut theirs) = (fs::read(cache.path(KERNELS, &key(0))).unwrap(), Vec::new());
    for folder in [KERNELS, BINARIES] {
        let place = cache.root.join(folder);
        let names = [".tmp", ".tmpAb12Cd", ".anywarp-partial-notes", "copy", "deep/er"];
        theirs.extend(names.map(|name| write(place.join(name), &entry)));
        // A store that names files by their hash, a copy of an entry, and an empty file.
        theirs.push(write(cache.path(folder, &key(200)), &[200]));
        theirs.push(write(cache.path(folder, &key(201)), &entry));
        theirs.push(write(cache.path(folder, &key(202)), &[]));
        let (target, link) = (root.path().join(folder), cache.path(folder, &key(203)));
        symlink(write(target, &entry::seal(&key(203), &0)), &link).unwrap();
        theirs.push(link);
    }
    let abandoned = cache.root.join(KERNELS).join(format!("{}{}x", key(9), eviction::PARTIAL));
    write(abandoned.clone(), &[1]);
    (1..=50).for_each(|number| cache.store(KERNELS, &key(number), &vec![number; 1000]));
    assert!(!abandoned.exists() && load(&cache, 1).is_none() && load(&cache, 50).is_some());
    clear(&cache.root).unwrap();
    assert_eq!((usage(&cache.root), load(&cache, 50)), (Usage::default(), None));
    theirs.iter().for_each(|path| assert!(path.exists(), "{path:?} was removed"));
}

#[test]
fn clearing_takes_only_the_frameworks_files_from_folders_that_we_made() {
    let (root, cache) = filled(1 << 20);
    let files = [
        (Framework::PyTorch, "pytorch", "abs_kernel_arch8.6_nvrtc12.9_sass_9_0f"),
        (Framework::CuPy, "cupy", "0f.cubin"),
        (Framework::Numba, "numba", "project_0f/kernels.add-3.py313.nbi"),
    ];
    let (mut cached, mut theirs) = (Vec::new(), Vec::new());
    for (framework, name, file) in files {
        theirs.push(write(cache.root.join(name).join(file), b"the user's"));
        let folder = framework.folder_in(&cache.root).unwrap();
        cached.push(write(folder.join(file), b"12345"));
        theirs.extend(["train.py", "runs/train.py"].map(|it| write(folder.join(it), b"")));
        symlink(cache.root.join(name), folder.join("link")).unwrap();
        assert_eq!(framework.folder_in(&cache.root), Some(folder));
    }
    assert_eq!(usage(&cache.root).framework_bytes, 15);
    clear(&cache.root).unwrap();

    // Here the names are taken, by a folder with files and by a link.
    let other = root.path().join("other");
    theirs.push(write(other.join("anywarp-cupy/mine.cubin"), b""));
    let empty = private_folder(root.path(), "empty").unwrap();
    symlink(&empty, other.join("anywarp-numba")).unwrap();
    assert_eq!([Framework::CuPy, Framework::Numba].map(|it| it.folder_in(&other)), [None, None]);
    theirs.push(write(empty.join("mine.nbi"), b""));
    clear(&other).unwrap();
    cached.iter().for_each(|path| assert!(!path.exists(), "{path:?} was kept"));
    theirs.iter().for_each(|path| assert!(path.exists(), "{path:?} was removed"));
}
