//! The CPU device's queues, through the `Device` trait.

use anywarp_contract::CpuLevel;
use anywarp_device::cpu::Cpu;
use anywarp_device::{Command, Device, Fault, Fill, KernelFault, Monitor, Place, Queue, Transfer};
use std::sync::{Arc, Barrier, mpsc};

fn queues<const N: usize>(monitor: &Arc<Monitor>) -> [Box<dyn Queue>; N] {
    let device = Cpu::new(CpuLevel::Sse2.into(), 2.try_into().unwrap(), |_| {});
    std::array::from_fn(|_| device.queue(monitor.clone()).unwrap())
}

fn call(queue: &dyn Queue, function: impl Fn() + Send + Sync + 'static) {
    // SAFETY: a call names no memory.
    unsafe { queue.submit(Command::Call(Arc::new(function))) }.unwrap();
}

/// Blocks the queue until the caller waits at the returned barrier.
fn block(queue: &dyn Queue) -> Arc<Barrier> {
    let gate = Arc::new(Barrier::new(2));
    let theirs = gate.clone();
    call(queue, move || _ = theirs.wait());
    gate
}

fn place(value: &mut u32) -> Place {
    Place::linear(&raw mut *value as u64, true)
}

fn set(value: &mut u32, to: u32) -> Command {
    Command::Fill(Fill { to: place(value), pattern: to.to_le_bytes(), extent: [4, 1, 1] })
}

#[test]
fn a_blocked_queue_holds_back_only_those_that_wait_for_it() {
    let [blocked, waiting, free] = queues(&Arc::default());
    let (mut source, mut early, mut late) = (1, 0, 0);
    let from = place(&mut source);
    let copy = |to| Transfer { to: place(to), from, extent: [4, 1, 1] };
    let gate = block(&*blocked);
    // SAFETY: every queue finishes while the values live.
    let event = unsafe {
        blocked.submit(set(&mut source, 2)).unwrap();
        let event = blocked.mark().unwrap();
        waiting.submit(Command::Wait(event.clone())).unwrap();
        waiting.submit(Command::Transfer(copy(&mut late))).unwrap();
        free.submit(Command::Transfer(copy(&mut early))).unwrap();
        event
    };
    free.finish().unwrap();
    assert!(!event.has_happened() && !blocked.is_idle() && !waiting.is_idle());
    gate.wait();
    waiting.finish().unwrap();
    assert_eq!((early, late), (1, 2));
    assert!(event.has_happened() && blocked.is_idle());
}

#[test]
fn an_event_and_its_queue_agree() {
    let [queue] = queues(&Arc::default());
    for round in 0..5000 {
        call(&*queue, || ());
        let event = queue.mark().unwrap();
        if round % 2 == 0 {
            event.wait();
        } else {
            queue.finish().unwrap();
        }
        assert!(event.has_happened() && queue.is_idle(), "round {round}");
    }
}

#[test]
fn a_dropped_queue_still_runs_its_commands_in_order() {
    let [queue] = queues(&Arc::default());
    let gate = block(&*queue);
    let (sender, receiver) = mpsc::channel();
    for number in 0..100 {
        let sender = sender.clone();
        call(&*queue, move || sender.send(number).unwrap());
    }
    drop((queue, sender));
    gate.wait();
    assert!(receiver.iter().eq(0..100));
}

#[test]
fn after_a_fault_work_is_dropped_but_calls_and_events_go_on() {
    let monitor = Arc::<Monitor>::default();
    let [queue] = queues(&monitor);
    monitor.fail(KernelFault { kernel: "first".into(), fault: Fault::Trap });
    monitor.fail(KernelFault { kernel: "second".into(), fault: Fault::Assert });
    let (mut value, (sender, receiver)) = (1, mpsc::channel());
    // SAFETY: the queue finishes while the value lives.
    unsafe { queue.submit(set(&mut value, 2)) }.unwrap();
    call(&*queue, move || sender.send(()).unwrap());
    queue.mark().unwrap().wait();
    assert_eq!((value, receiver.try_recv()), (1, Ok(())));
    assert_eq!(&*monitor.fault().unwrap().kernel, "first");
}
