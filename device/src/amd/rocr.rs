//! Calls into ROCr, the layer under HIP.
//!
//! `hipMemSetAccess` will not do. In HIP 7.0 to 7.2 it refuses a mapping unless its size is that of
//! the reservation's first ones.

use crate::{Access, Error, Result};
use libloading::os::unix::{Library, RTLD_LAZY};
use std::ffi::c_void;
use std::sync::LazyLock;

const INFO_DEVICE: u32 = 17;
const INFO_BUS_DEVICE_FUNCTION: u32 = 0xa006;
const INFO_DOMAIN: u32 = 0xa00f;
const DEVICE_GPU: u32 = 1;

pub static ROCR: LazyLock<Option<Rocr>> = LazyLock::new(Rocr::find);

/// `hsa_amd_memory_access_desc_t`
#[repr(C)]
struct Grant {
    permissions: u32,
    agent: u64,
}

pub struct Rocr {
    set_access: unsafe extern "C" fn(u64, usize, *const Grant, usize) -> u32,
    get_access: unsafe extern "C" fn(u64, &mut u32, u64) -> u32,
    /// Each GPU with its PCI address, which the partitions of one card share.
    agents: Vec<(u64, [u32; 3])>,
}

/// A function of the ROCr that HIP has loaded, and never unloads.
///
/// # Safety
/// `F` is the function's type.
pub unsafe fn function<F: Copy>(name: &str) -> Option<F> {
    // SAFETY: nothing is loaded, and the caller vouches for the type.
    unsafe {
        let rocr = Library::open(Some("libhsa-runtime64.so.1"), RTLD_LAZY | libc::RTLD_NOLOAD);
        rocr.ok()?.get::<F>(name.as_bytes()).ok().map(|symbol| *symbol)
    }
}

impl Rocr {
    fn find() -> Option<Self> {
        type Visit = extern "C" fn(u64, &mut Vec<u64>) -> u32;
        extern "C" fn visit(agent: u64, all: &mut Vec<u64>) -> u32 {
            all.push(agent);
            0
        }
        // SAFETY: the types are those of `hsa.h` and `hsa_ext_amd.h`, and each fact is a `u32`.
        unsafe {
            let iterate: unsafe extern "C" fn(Visit, *mut c_void) -> u32 =
                function("hsa_iterate_agents")?;
            let ask: unsafe extern "C" fn(u64, u32, &mut u32) -> u32 =
                function("hsa_agent_get_info")?;
            let mut all = Vec::<u64>::new();
            iterate(visit, (&raw mut all).cast());
            let describe = |agent| {
                let [kind, domain, place] = [INFO_DEVICE, INFO_DOMAIN, INFO_BUS_DEVICE_FUNCTION]
                    .map(|fact| {
                        let mut value = 0;
                        ask(agent, fact, &mut value);
                        value
                    });
                (kind == DEVICE_GPU)
                    .then_some((agent, [domain, place >> 8 & 0xff, place >> 3 & 31]))
            };
            Some(Self {
                set_access: function("hsa_amd_vmem_set_access")?,
                get_access: function("hsa_amd_vmem_get_access")?,
                agents: all.into_iter().filter_map(describe).collect(),
            })
        }
    }

    pub fn knows(&self, pci_address: [u32; 3]) -> bool {
        self.agents.iter().any(|(_, address)| *address == pci_address)
    }

    pub fn is_mapped(&self, start: u64) -> bool {
        // SAFETY: the call looks the address up, and writes one number.
        let has_it = |&(agent, _): &_| unsafe { (self.get_access)(start, &mut 0, agent) } == 0;
        self.agents.first().is_some_and(has_it)
    }

    /// `access_at` answers for the PCI address of each GPU that has ever been named.
    pub fn set_access(
        &self,
        start: u64,
        bytes: usize,
        access_at: impl Fn([u32; 3]) -> Option<Access>,
    ) -> Result<()> {
        let grant = |&(agent, address): &_| {
            let permissions = match access_at(address)? {
                Access::None => 0,
                Access::Read => 1,
                Access::ReadWrite => 3,
            };
            Some(Grant { permissions, agent })
        };
        let grants = Vec::from_iter(self.agents.iter().filter_map(grant));
        // SAFETY: ROCr checks the range, and reads that many grants.
        match unsafe { (self.set_access)(start, bytes, grants.as_ptr(), grants.len()) } {
            0 => Ok(()),
            status => {
                Err(Error::Failed(format!("hsa_amd_vmem_set_access failed with {status:#x}")))
            }
        }
    }
}
