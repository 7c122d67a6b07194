//! Shows an observer the IR before and after each pass that changes it.

use crate::passes::Pass;
use std::cell::RefCell;

pub struct Step {
    pub pass: Pass,
    pub before: String,
    pub after: String,
}

type Observer = Box<dyn FnMut(Step)>;

thread_local! {
    static OBSERVER: RefCell<Option<Observer>> = const { RefCell::new(None) };
}

/// Runs `work`, whose passes are also verified.
pub fn observe<T>(observer: impl FnMut(Step) + 'static, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Observer>);
    impl Drop for Restore {
        fn drop(&mut self) {
            OBSERVER.set(self.0.take());
        }
    }
    let _restore = Restore(OBSERVER.replace(Some(Box::new(observer))));
    work()
}

pub(crate) fn is_on() -> bool {
    OBSERVER.with_borrow(Option::is_some)
}

pub(crate) fn note(step: Step) {
    OBSERVER.with_borrow_mut(|observer| match observer {
        Some(observer) if step.before != step.after => observer(step),
        _ => {}
    });
}
