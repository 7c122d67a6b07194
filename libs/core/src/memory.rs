//! Checks of the addresses that a program gives.

use crate::{Error, Result, driver, fail};
use std::ops::Range;

/// The device's address for `address`, if one allocation holds these bytes around it.
pub fn reach(name: &str, address: u64, alignment: usize, bytes: Range<i128>) -> Result<u64> {
    if address == 0 {
        fail!(InvalidValue, "{name} is null");
    }
    if !address.is_multiple_of(alignment as u64) {
        fail!(InvalidValue, "{name}, at {address:#x}, is not aligned to {alignment} bytes");
    }
    let offset = |bytes: i128| address.checked_add_signed(bytes.try_into().ok()?);
    let (Some(start), Some(end)) = (offset(bytes.start), offset(bytes.end)) else {
        fail!(InvalidValue, "{name} is larger than any allocation");
    };
    match driver::get()?.services.reach(start, (end - start) as usize).map_err(Error::from) {
        Ok(on_device) => Ok(on_device.wrapping_add(address.wrapping_sub(start))),
        Err(error) => Err(Error { cause: error.cause.map(|it| format!("{name}: {it}")), ..error }),
    }
}

/// Whether only the device can use it.
pub fn is_on_device(address: u64) -> bool {
    driver::find().is_some_and(|link| link.services.is_device_memory(address))
}
