use super::*;
use crate::Status;

/// Notes its name when it is closed.
struct Mock<const EARLY: bool>(char, Arc<Mutex<String>>);

impl<const EARLY: bool> Object for Mock<EARLY> {
    fn kind() -> Kind {
        if EARLY { Kind::Stream } else { Kind::Allocation }
    }

    fn close(&self) {
        self.1.lock().push(self.0);
    }
}

#[test]
fn closing_ends_only_the_contexts_own_objects_in_the_order_of_their_kinds() {
    let (closed, ours, theirs) = (Arc::default(), Objects::new().unwrap(), Objects::new().unwrap());
    ours.add(Mock::<false>('b', Arc::clone(&closed)));
    let early = ours.add(Mock::<true>('a', closed.clone()));
    discard::<Mock<true>>(ours.add(Mock::<true>('x', closed.clone())));
    let other = theirs.add(Mock::<true>('y', closed.clone()));
    ours.close();
    assert_eq!(*closed.lock(), "ab");
    assert!(get::<Mock<true>>(early).is_err());
    assert_eq!(get::<Mock<true>>(other).unwrap().0, 'y');
    assert_eq!(Arc::strong_count(&closed), 2);
}

#[test]
fn handles_stay_stale_while_slots_are_used_again() {
    let mut refused = vec![0, 1, Handle::MAX, handle::fresh()];
    for _ in 0..SLOT_COUNT {
        refused.push(Objects::new().unwrap().add(Mock::<true>('a', Arc::default())));
    }
    let objects = Objects::new().unwrap();
    let live = objects.add(Mock::<true>('b', Arc::default()));
    refused.extend([live + 1, objects.add(Mock::<false>('c', Arc::default()))]);
    for handle in refused {
        assert_eq!(get::<Mock<true>>(handle).err().unwrap().status, Status::InvalidHandle);
    }
    assert_eq!(get::<Mock<true>>(live).unwrap().0, 'b');
}
