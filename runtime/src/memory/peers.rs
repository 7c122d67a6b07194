//! Which devices' kernels use which other devices' memory.

use crate::{Context, DeviceSlot, Handle, Result, Status, fail};
use parking_lot::Mutex;
use std::collections::BTreeSet;

/// The ordinals of an owner and a guest that has ever been given access to its memory.
static GUESTS: Mutex<BTreeSet<(usize, usize)>> = Mutex::new(BTreeSet::new());

/// Whether the work of one device may use the memory of another, or its own.
pub(super) fn may_use(user: usize, owner: usize) -> bool {
    user == owner || GUESTS.lock().contains(&(owner, user))
}

impl DeviceSlot {
    pub fn reaches(&self, owner: &Self) -> bool {
        self.backend.reaches(&*owner.backend)
    }

    /// From now on, freeing the owner's memory waits for this device's work too.
    pub(super) fn note_use_of(&self, owner: &Self) {
        GUESTS.lock().insert((owner.ordinal, self.ordinal));
    }

    /// Opens the allocations and pools of a device within reach. They are never closed again.
    pub fn connect(&self, owner: &Self) -> Result<()> {
        self.note_use_of(owner);
        Ok(self.backend.connect(&*owner.backend)?)
    }
}

impl Context {
    pub fn enable_peer(&self, handle: Handle) -> Result<()> {
        let (from, to) = (self.device, Self::device_of(handle)?);
        if !from.reaches(to) {
            let (from, to) = (from.ordinal, to.ordinal);
            fail!(PeerAccessUnsupported, "device {from} has no peer access to device {to}");
        }
        let (peer, mut peers) = (Self::get(handle)?, self.peers.lock());
        if peers.contains(&peer.id) {
            // Programs enable it whenever they need it, and expect this.
            return Err(Status::PeerAccessAlreadyEnabled.into());
        }
        from.connect(to).map(|()| _ = peers.insert(peer.id))
    }

    pub fn disable_peer(&self, handle: Handle) -> Result<()> {
        Self::device_of(handle)?;
        match Self::find(handle).is_some_and(|peer| self.peers.lock().remove(&peer.id)) {
            true => Ok(()),
            false => Err(Status::PeerAccessNotEnabled.into()),
        }
    }
}
