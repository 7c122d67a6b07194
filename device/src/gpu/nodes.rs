//! The kernel drivers' device nodes.

use crate::Unavailable;

impl Unavailable {
    pub(crate) fn denied(node: &str) -> Self {
        Self::Unusable(format!(
            "there is no permission to use {node}; join the group that owns it, usually with \
             `sudo usermod -aG render,video $USER`, and log in again"
        ))
    }
}

pub fn render_nodes() -> impl Iterator<Item = std::path::PathBuf> {
    let nodes = std::fs::read_dir("/dev/dri").into_iter().flatten().flatten();
    let nodes = nodes.filter(|node| node.file_name().as_encoded_bytes().starts_with(b"renderD"));
    nodes.map(|node| node.path())
}

pub fn is_forbidden(node: &std::path::Path) -> bool {
    let opened = std::fs::File::options().read(true).write(true).open(node);
    opened.is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
}
