//! Which segments have which slabs, as of the work that has been submitted.

use super::view::View;
use crate::memory::{Home, Pool, Users};
use crate::{DeviceSlot, Handle, Result, handle};
use anywarp_device::Pages;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub static STORE: Mutex<Store> =
    Mutex::new(Store { slabs: BTreeMap::new(), tenants: BTreeMap::new(), retired: Vec::new() });

/// Spares each synchronisation the lock.
pub static HAS_RETIRED: AtomicBool = AtomicBool::new(false);

pub struct Store {
    pub slabs: BTreeMap<Handle, Slab>,
    /// By a segment's start.
    tenants: BTreeMap<u64, Tenant>,
    /// What work may still use of segments that are gone.
    pub retired: Vec<(Arc<View>, Vec<Users>)>,
}

pub struct Slab {
    pub pages: Arc<dyn Pages>,
    /// Its gauges count the slab.
    pub pool: Arc<Pool>,
    pub is_held: bool,
    /// The start of the segment that held it last, and that one's work.
    pub last: u64,
    pub users: Vec<Users>,
    /// How many segments map it.
    tenants: usize,
}

pub struct Tenant {
    pub view: Arc<View>,
    pub slabs: Vec<Handle>,
    /// One for each allocated block, and one during a launch.
    pub holds: usize,
    pub users: Vec<Users>,
    /// To how many devices its mappings are open.
    pub guests: usize,
}

pub fn are_done(users: &[Users]) -> bool {
    users.iter().flat_map(|it| &it.ends).all(|end| end.has_happened())
}

impl Store {
    pub fn add(&mut self, view: Arc<View>) {
        let tenant = Tenant { view, slabs: Vec::new(), holds: 0, users: Vec::new(), guests: 0 };
        self.tenants.insert(tenant.view.start(), tenant);
    }

    pub fn tenant(&mut self, start: u64) -> &mut Tenant {
        self.tenants.get_mut(&start).expect("a segment is listed while it lives")
    }

    pub fn slab(&mut self, slab: Handle) -> &mut Slab {
        self.slabs.get_mut(&slab).expect("a slab outlives its tenants")
    }

    pub fn grow(&mut self, device: &DeviceSlot, bytes: usize) -> Result<Handle> {
        let pages = device.virtual_memory()?.create_private(bytes)?;
        let (handle, pool) = (handle::fresh(), Pool::for_graphs(Home::of(device)));
        pool.settings(|it| it.reserved.add(bytes));
        let slab = Slab { pages, pool, is_held: false, last: 0, users: Vec::new(), tenants: 0 };
        self.slabs.insert(handle, slab);
        Ok(handle)
    }

    /// Notes which slabs a segment maps from now on.
    pub fn assign(&mut self, start: u64, slabs: Vec<Handle>) {
        let old = std::mem::replace(&mut self.tenant(start).slabs, slabs.clone());
        for slab in old {
            let slab = self.slab(slab);
            slab.tenants -= 1;
            if slab.tenants == 0 {
                slab.pool.settings(|it| it.used.now -= slab.pages.bytes());
            }
        }
        for slab in slabs {
            let slab = self.slab(slab);
            slab.tenants += 1;
            if slab.tenants == 1 {
                slab.pool.settings(|it| it.used.add(slab.pages.bytes()));
            }
        }
    }

    pub fn release(&mut self, start: u64) {
        let tenant = self.tenant(start);
        tenant.holds -= 1;
        if tenant.holds == 0 {
            let users = tenant.users.clone();
            for slab in tenant.slabs.clone() {
                let slab = self.slab(slab);
                (slab.is_held, slab.last, slab.users) = (false, start, users.clone());
            }
        }
    }

    pub fn retire(&mut self, start: u64) {
        self.assign(start, Vec::new());
        self.retired.extend(self.tenants.remove(&start).map(|it| (it.view, it.users)));
        HAS_RETIRED.store(true, Relaxed);
    }

    /// A slab's last work follows that of all who map it, so none of those still needs its mappings.
    pub fn trim(&mut self, ordinal: usize) {
        let is_idle =
            |it: &Slab| it.pool.home.ordinal == ordinal && !it.is_held && are_done(&it.users);
        let idle = Vec::from_iter(self.slabs.iter().filter(|it| is_idle(it.1)).map(|it| *it.0));
        let loses = |it: &Tenant| it.slabs.iter().any(|slab| idle.binary_search(slab).is_ok());
        for start in Vec::from_iter(self.tenants.iter().filter(|it| loses(it.1)).map(|it| *it.0)) {
            self.assign(start, Vec::new());
            self.tenant(start).view.mappings.lock().clear();
        }
        for slab in idle.iter().filter_map(|slab| self.slabs.remove(slab)) {
            slab.pool.settings(|it| it.reserved.now -= slab.pages.bytes());
        }
    }
}
