//! Chooses the back end, as `ANYWARP_DEVICE` says.

use crate::compile::DriverBinaries;
use crate::{Error, Result, Status, log, settings};
use anywarp_device::back_end::{self, AUTO, BackEnd, Host, Outcome};
use anywarp_device::{Device, Unavailable};

const HOST: Host = Host { notify: log::error, binaries: &DriverBinaries };

impl From<Unavailable> for Error {
    fn from(cause: Unavailable) -> Self {
        let is_setting = matches!(cause, Unavailable::BadSetting(_));
        Self::new(
            if is_setting { Status::InvalidValue } else { Status::NoDevice },
            cause.to_string(),
        )
    }
}

/// The one that every machine has.
fn cpu() -> &'static BackEnd {
    back_end::ALL[back_end::ALL.len() - 1]
}

/// The back end that `ANYWARP_DEVICE` names. `None` leaves the choice to us.
pub fn named_back_end() -> std::result::Result<Option<&'static BackEnd>, Unavailable> {
    let Some(name) = settings::variable("ANYWARP_DEVICE").filter(|name| name != AUTO) else {
        return Ok(None);
    };
    back_end::named(&name).map(Some).ok_or_else(|| {
        let choices = back_end::choices();
        let (last, others) = choices.split_last().expect("there are several");
        Unavailable::Unusable(format!(
            "ANYWARP_DEVICE is `{name}`, not {} or {last}",
            others.join(", ")
        ))
    })
}

fn wanted() -> std::result::Result<Option<&'static BackEnd>, Unavailable> {
    match named_back_end()? {
        named if !settings::is_checking() => Ok(named),
        Some(BackEnd { is_gpu: true, name, .. }) => Err(Unavailable::Unusable(format!(
            "kernels can be checked only on the CPU device, not on `{name}`"
        ))),
        _ => Ok(Some(cpu())),
    }
}

/// The devices, before `CUDA_VISIBLE_DEVICES` picks among them.
pub(crate) fn devices() -> std::result::Result<Vec<Box<dyn Device>>, Unavailable> {
    let found = wanted()?.map_or_else(best, |back_end| (back_end.open)(HOST))?;
    for cause in &found.unusable {
        log::error(format_args!("a GPU is left out: {cause}"));
    }
    if found.devices.iter().any(|device| device.properties().compiles_on_load) {
        DriverBinaries::note_environment();
    }
    Ok(found.devices)
}

/// Fails if a program would find no device because of the settings.
pub fn check_device_settings() -> Result<()> {
    // There is always the CPU, and the program itself will mention a GPU that it cannot use.
    Ok((wanted()?.unwrap_or(cpu()).open)(HOST).map(drop)?)
}

/// The first back end that has a discrete GPU, or else an integrated one, or else the CPU. It says
/// why it passed over the others.
fn best() -> Outcome {
    let (mut chosen, mut passed_over) = (None, Vec::new());
    for back_end in back_end::ALL.into_iter().filter(|it| it.is_gpu) {
        match (back_end.probe)(HOST) {
            Some(Ok(found)) if !found.is_integrated() => {
                chosen = Some((back_end, found));
                break;
            }
            Some(Ok(found)) => _ = chosen.get_or_insert((back_end, found)),
            Some(Err(cause)) => passed_over.push((back_end, cause)),
            None => {}
        }
    }
    let is_makeshift = chosen.as_ref().is_none_or(|(_, found)| found.is_integrated());
    let taken = chosen.as_ref().map_or(cpu(), |(back_end, _)| back_end);
    for (back_end, cause) in passed_over {
        let line = format!("running on {}, because {cause}", taken.devices);
        match cause {
            Unavailable::Absent(_) if is_makeshift && back_end.has_card() => {
                log::error(format_args!("{line} (ANYWARP_DEVICE={} silences this)", taken.name))
            }
            Unavailable::Absent(_) => log::info(format_args!("{line}")),
            _ => log::error(format_args!("{line}")),
        }
    }
    match chosen {
        Some((_, found)) => Ok(found),
        None => (cpu().probe)(HOST).expect("the CPU is always there"),
    }
}
