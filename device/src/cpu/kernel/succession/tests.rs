//! Each "kernel" here is a jump to a function that notes which block it was given.

use super::*;
use crate::Monitor;
use crate::cpu::kernel::Residency;
use anywarp_contract::cpu::{Block, Image, Schedule};
use anywarp_contract::launch::Header;
use std::cell::RefCell;

const BLOCKS: u32 = 1000;

thread_local! {
    static RUNS: RefCell<Vec<(u32, u8)>> = const { RefCell::new(Vec::new()) };
}

unsafe extern "C" fn note<const FORM: u8>(block: *mut Block) {
    // SAFETY: the device passes its block.
    RUNS.with_borrow_mut(|runs| runs.push((unsafe { (*block).id[0] }, FORM)));
}

fn form<const FORM: u8>(schedule: &Schedule) -> Arc<dyn Code> {
    let address = (note::<FORM> as *const ()).addr().to_le_bytes();
    // mov rax, address; jmp rax
    let code = [&[0x48, 0xb8][..], &address, &[0xff, 0xe0]].concat();
    let (schedule, sizes) = (schedule.clone(), None);
    let image = Image {
        code,
        entry: 0,
        threads: 32,
        frame_bytes: 1024,
        argument_align: 16,
        schedule,
        sizes,
    };
    Arc::new(CpuKernel::load(&image).unwrap())
}

/// The successor is there once so many blocks have run.
struct After(usize, Arc<dyn Code>);

impl Succession for After {
    fn ran(&self, _: Duration) {}

    fn successor(&self) -> Option<&Arc<dyn Code>> {
        (RUNS.with_borrow(Vec::len) >= self.0).then_some(&self.1)
    }
}

#[test]
fn each_block_runs_once_while_one_form_follows_another() {
    let parking = Schedule::Parking { scalars: vec![Vec::new()], register_bytes: 1024 };
    for [first, later] in [[&Schedule::Rounds, &parking], [&parking, &Schedule::Rounds]] {
        let inner = form::<1>(first).until(Arc::new(After(100, form::<2>(later)))).unwrap();
        let code: Arc<dyn Any> = inner.until(Arc::new(After(500, form::<3>(first)))).unwrap();
        let header = Header { grid: [BLOCKS, 1, 1], block: [32, 1, 1], ..Header::default() };
        let launch = Launch {
            arguments: (&raw const header).cast(),
            reporter: &Monitor::default(),
            cancelled: &false.into(),
            checker: None,
            reported: &false.into(),
            residency: &Residency::new(None, &|| (), &|| ()),
        };
        let mut claims = (0..u64::from(BLOCKS)).step_by(40).map(|first| first..first + 40);
        let kernel: &CpuKernel = code.downcast_ref().unwrap();
        // SAFETY: the code reads only its block.
        unsafe { kernel.run(&launch, &mut claims, &mut Scratch::new(0)) }.unwrap();
        let (blocks, mut forms): (Vec<_>, Vec<_>) = RUNS.take().into_iter().unzip();
        forms.dedup();
        assert_eq!((blocks, forms), ((0..BLOCKS).collect(), vec![1, 2, 3]));
    }
}
