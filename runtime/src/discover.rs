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

/// The first back end that has devices. It says why it passed over the others.
fn best() -> Outcome {
    let mut causes = Vec::new();
    let mut probed = back_end::ALL.iter().filter_map(|it| Some((it, (it.probe)(HOST)?)));
    let chosen = probed.find_map(|(back_end, outcome)| match outcome {
        Err(cause) if back_end.is_gpu => {
            causes.push(cause);
            None
        }
        outcome => Some((back_end.devices, outcome)),
    });
    let (place, outcome) = chosen.expect("the CPU is always there");
    for cause in causes {
        let say = if let Unavailable::Absent(_) = cause { log::info } else { log::error };
        say(format_args!("running on {place}, because {cause}"));
    }
    outcome
}
