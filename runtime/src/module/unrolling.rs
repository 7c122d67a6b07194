//! Compiles the unrolled forms that the CPU device asks for.

use crate::compile::{Job, Priority};
use crate::settings::Timing;
use crate::{driver, log};
use anywarp_contract::cpu::Sizes;
use anywarp_contract::{CompiledKernel, Fit, Request, Tier};
use anywarp_device::{Code, Delivery, Unroller};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A kernel that has taken this long with the same sizes is likely to go on.
const PATIENCE: Duration = Duration::from_millis(20);

struct Forms {
    name: String,
    request: Request,
    is_awaited: bool,
}

/// `code` was loaded from `kernel`, which answers `request`.
pub(super) fn offer(name: &str, request: &Request, kernel: &CompiledKernel, code: &dyn Code) {
    let unrolling = driver::get().map_or(Timing::Never, |it| it.compiler.unrolling);
    if unrolling != Timing::Never
        && request.fit == Fit::Exact
        && matches!(kernel, CompiledKernel::Cpu(it) if it.sizes.is_some())
    {
        let (name, request) = (name.to_owned(), request.clone());
        code.unroll_with(Box::new(Forms {
            name,
            request,
            is_awaited: unrolling == Timing::AtOnce,
        }));
    }
}

impl Unroller for Forms {
    fn patience(&self) -> Duration {
        if self.is_awaited { Duration::ZERO } else { PATIENCE }
    }

    fn request(&self, sizes: Sizes, deliver: Delivery) {
        let request = Request { tier: Tier::Unrolled(sizes), ..self.request.clone() };
        let name = self.name.clone();
        let work = move |priority| {
            let start = Instant::now();
            match driver::get().and_then(|it| it.compiler.compile_as(&request, priority)) {
                Ok((Ok(kernel), _)) => {
                    let milliseconds = start.elapsed().as_secs_f64() * 1e3;
                    deliver(&kernel);
                    log::info(format_args!(
                        "kernel {name} unrolled for {sizes:?} in {milliseconds:.1} ms"
                    ));
                }
                Ok((Err(cause), _)) => {
                    log::info(format_args!("kernel {name} stays as it is: {cause}"))
                }
                Err(cause) => log::info(format_args!("kernel {name} stays as it is: {cause}")),
            }
        };
        if self.is_awaited {
            work(Priority::Awaited)
        } else if let Ok(driver) = driver::get() {
            driver.compiler.start(Priority::Background, Arc::new(Once(Some(work).into())));
        }
    }
}

/// It follows every optimised form that is due, as those gain more.
struct Once<Work>(Mutex<Option<Work>>);

impl<Work: FnOnce(Priority) + Send> Job for Once<Work> {
    fn run(&self, priority: Priority) {
        let work = self.0.lock().take();
        work.into_iter().for_each(|work| work(priority));
    }
}
