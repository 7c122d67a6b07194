//! A few timings, each beside what limits it. Their results are checked too.

use crate::check::{Check, Outcome};
use crate::gemm::{self, Product, Types};
use crate::report::{Limit, Timing};
use crate::session::{Place, Session};
use anyhow::Result;
use anywarp_driver::{abi, call};
use std::{ptr::null_mut, time::Instant};

const PTX: &str = include_str!("../../kernels/selftest/speed.ptx");
const BLOCK: u32 = 256;

/// The work grows until a run takes this long, so that a slow device gets little.
const LONG_SECONDS: f64 = 0.02;

pub fn checks() -> Vec<Check> {
    vec![
        Check::new("speed/launch", |it| launch(it).map(Outcome::Timed)),
        Check::new("speed/copy", |it| copy(it).map(Outcome::Timed)),
        Check::new("speed/multiply-add", |it| multiply_add(it).map(Outcome::Timed)),
        Check::new("speed/GEMM in f32", |it| gemm(it, gemm::SINGLE).map(Outcome::Timed)),
        Check::new("speed/GEMM in f16", |it| gemm(it, gemm::HALF).map(Outcome::Timed)),
    ]
}

/// The least time of a few, from the call until the device is idle. The first one compiles.
fn seconds<E: Into<anyhow::Error>>(
    session: &Session,
    work: impl Fn() -> Result<(), E>,
) -> Result<f64> {
    let once = |_| {
        let start = Instant::now();
        work().map_err(E::into)?;
        session.driver.synchronize()?;
        anyhow::Ok(start.elapsed().as_secs_f64())
    };
    (0..4).map(once).try_fold(f64::INFINITY, |least, time| Ok(least.min(time?)))
}

/// The first of the `sizes` that takes long or else the last, and its seconds.
fn grow(
    sizes: impl Iterator<Item = usize>,
    time: impl Fn(usize) -> Result<f64>,
) -> Result<(usize, f64)> {
    let mut last = (0, 0.0);
    for size in sizes {
        last = (size, time(size)?);
        if last.1 >= LONG_SECONDS {
            break;
        }
    }
    Ok(last)
}

fn launch(session: &Session) -> Result<Timing> {
    const LAUNCHES: usize = 200;
    let (kernel, words) =
        (session.kernel(PTX, c"copy")?, session.place(Place::Device, &[1u64, 2, 0, 0])?);
    // SAFETY: the one thread copies the first half to the second.
    let one = |_| unsafe { session.launch((kernel, null_mut()), [1, 1], &[words + 16, words]) };
    let value = 1e6 * seconds(session, || (0..LAUNCHES).try_for_each(one))? / LAUNCHES as f64;
    session.expect(words, &[1u64, 2, 1, 2])?;
    Ok(Timing { what: "One of many small launches".into(), value, unit: "µs".into(), limit: None })
}

fn copy(session: &Session) -> Result<Timing> {
    let (driver, kernel) = (&session.driver, session.kernel(PTX, c"copy")?);
    const MOST: usize = 256 << 20;
    let (to, from) =
        (session.allocate(Place::Device, MOST)?, session.allocate(Place::Device, MOST)?);
    let (bytes, time) = grow((0..5).rev().map(|step| MOST >> (2 * step)), |bytes| {
        let (values, blocks) =
            (Vec::from_iter(bytes as u64..bytes as u64 * 9 / 8), bytes as u32 / 16 / BLOCK);
        driver.upload(from, &values)?;
        // SAFETY: each thread has 16 bytes of both.
        let time = seconds(session, || unsafe {
            session.launch((kernel, null_mut()), [blocks, BLOCK], &[to, from])
        })?;
        session.expect(to, &values).map(|()| time)
    })?;
    // SAFETY: both have that size.
    let drivers = seconds(session, || unsafe { call!(driver, cuMemcpyDtoD_v2(to, from, bytes)) })?;
    let rate = |seconds: f64| 2.0 * bytes as f64 / seconds / 1e9;
    Ok(Timing {
        what: format!("A kernel that copies {} MiB", bytes >> 20),
        value: rate(time),
        unit: "GB/s".into(),
        limit: Some(Limit { what: "the driver's own copy".into(), value: rate(drivers) }),
    })
}

fn multiply_add(session: &Session) -> Result<Timing> {
    const STEPS: usize = 64;
    let multiprocessors =
        session.driver.attribute(0, abi::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
    let (kernel, blocks) = (session.kernel(PTX, c"multiply_add")?, 16 * multiprocessors as u32);
    let threads = (blocks * BLOCK) as usize;
    let results = session.allocate(Place::Device, 4 * threads)?;
    // With more rounds the sums would not be exact.
    let (rounds, time) = grow((2..=18).map(|power| 1 << power), |rounds| {
        let arguments = [results, rounds as u64, 1];
        // SAFETY: each thread has a word.
        let time = seconds(session, || unsafe {
            session.launch((kernel, null_mut()), [blocks, BLOCK], &arguments)
        })?;
        session.expect(results, &vec![(rounds * STEPS) as u32; threads]).map(|()| time)
    })?;
    let limit =
        session.setup.nominal_gflops.map(|value| Limit { what: "the nominal peak".into(), value });
    let value = 2.0 * (threads * rounds * STEPS) as f64 / time / 1e9;
    Ok(Timing {
        what: "A kernel of multiply-adds in f32".into(),
        value,
        unit: "GFLOP/s".into(),
        limit,
    })
}

fn gemm(session: &Session, types: Types) -> Result<Timing> {
    let cublas = gemm::library(session)?;
    let (n, time) = grow((7..=12).map(|power| 1 << power), |n| {
        let product = Product::new(&session.driver, cublas, types, [n; 3])?;
        product.verify().and_then(|()| seconds(session, || product.launch()))
    })?;
    Ok(Timing {
        what: format!("A GEMM in {} with n = {n}", types.name),
        value: 2.0 * n.pow(3) as f64 / time / 1e9,
        unit: "GFLOP/s".into(),
        limit: Some(Limit {
            what: "the multiply-adds".into(),
            value: multiply_add(session)?.value,
        }),
    })
}
