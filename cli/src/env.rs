//! `anywarp env`: prints what `anywarp run` would set.

use crate::environment::Settings;
use anyhow::{Context, Result, ensure};
use std::{io::Write, process::Command};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    settings: Settings,
    /// What will read the lines
    #[arg(long, value_enum, default_value = "sh")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// bash, zsh and batch scripts: eval "$(anywarp env)"
    Sh,
    /// anywarp env --format fish | source
    Fish,
    /// The [Service] section of a systemd unit
    Systemd,
    /// NAME=VALUE without quoting, as the --env-file of Docker and Podman takes it
    Plain,
}

/// The device is not looked for, since the lines may be meant for another machine.
pub fn run(options: &Options) -> Result<()> {
    let mut command = Command::new("");
    options.settings.apply(&mut command)?;
    let mut text = String::new();
    for (name, value) in command.get_envs() {
        let name = name.display();
        let value =
            value.unwrap_or_default().to_str().with_context(|| format!("{name} is not UTF-8"))?;
        ensure!(!value.contains(['\n', '\r']), "{name} has a line break");
        let escaped =
            |quote: char| value.replace('\\', r"\\").replace(quote, &format!(r"\{quote}"));
        text += &match options.format {
            Format::Sh => format!("export {name}='{}'\n", value.replace('\'', r"'\''")),
            Format::Fish => format!("set -gx {name} '{}'\n", escaped('\'')),
            Format::Systemd => {
                format!("Environment=\"{name}={}\"\n", escaped('"').replace('%', "%%"))
            }
            Format::Plain => format!("{name}={value}\n"),
        };
    }
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
