//! The arguments of KFD's ioctls, laid out as in Linux's `kfd_ioctl.h`.
//!
//! A structure ends at the last field that is used here, unless it is an element of an array.

pub const IOCTL_TYPE: u8 = b'K';

pub const GET_VERSION: u8 = 0x01;
pub const CREATE_QUEUE: u8 = 0x02;
pub const DESTROY_QUEUE: u8 = 0x03;
pub const SET_MEMORY_POLICY: u8 = 0x04;
pub const GET_CLOCK_COUNTERS: u8 = 0x05;
pub const UPDATE_QUEUE: u8 = 0x07;
pub const CREATE_EVENT: u8 = 0x08;
pub const DESTROY_EVENT: u8 = 0x09;
pub const SET_EVENT: u8 = 0x0a;
pub const RESET_EVENT: u8 = 0x0b;
pub const WAIT_EVENTS: u8 = 0x0c;
pub const SET_SCRATCH_BACKING_VA: u8 = 0x11;
pub const GET_TILE_CONFIG: u8 = 0x12;
pub const SET_TRAP_HANDLER: u8 = 0x13;
pub const GET_PROCESS_APERTURES: u8 = 0x14;
pub const ACQUIRE_VM: u8 = 0x15;
pub const ALLOC_MEMORY: u8 = 0x16;
pub const FREE_MEMORY: u8 = 0x17;
pub const MAP_MEMORY: u8 = 0x18;
pub const UNMAP_MEMORY: u8 = 0x19;
pub const SET_CU_MASK: u8 = 0x1a;
pub const GET_DMABUF_INFO: u8 = 0x1c;
pub const IMPORT_DMABUF: u8 = 0x1d;
pub const ALLOC_QUEUE_GWS: u8 = 0x1e;
pub const SMI_EVENTS: u8 = 0x1f;
pub const SVM: u8 = 0x20;
pub const SET_XNACK_MODE: u8 = 0x21;
pub const AVAILABLE_MEMORY: u8 = 0x23;
pub const EXPORT_DMABUF: u8 = 0x24;
pub const RUNTIME_ENABLE: u8 = 0x25;

pub const QUEUE_TYPE_AQL: u32 = 2;

#[repr(C)]
pub struct CreateQueue {
    pub ring: u64,
    pub write_index: u64,
    pub read_index: u64,
    pub doorbell_offset: u64,
    pub ring_bytes: u32,
    pub gpu_id: u32,
    pub kind: u32,
    _percentage_and_priority: [u32; 2],
    pub queue_id: u32,
}

#[repr(C)]
pub struct ClockCounters {
    pub gpu_cpu_and_system: [u64; 3],
    pub system_frequency: u64,
}

#[repr(C)]
pub struct CreateEvent {
    pub page_offset: u64,
    pub trigger_data: u32,
    pub kind: u32,
    pub auto_reset: u32,
    _node: u32,
    pub id: u32,
    pub slot: u32,
}

#[repr(C)]
pub struct WaitEvents {
    pub events: *mut EventData,
    pub count: u32,
    pub wait_for_all: u32,
    pub timeout_ms: u32,
    pub timed_out: u32,
}

pub const SIGNAL_EVENT: u32 = 0;
pub const MEMORY_EVENT: u32 = 8;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct MemoryException {
    /// Not present, read-only, not executable and imprecise.
    pub causes: [u32; 4],
    pub address: u64,
    pub gpu_id: u32,
    pub hardware_error: u32,
}

#[repr(C)]
pub struct EventData {
    /// Of a signal event. Zero if the caller does not track ages. A memory event has a
    /// [`MemoryException`] from here on.
    pub last_age: u64,
    _exception: [u64; 4],
    pub id: u32,
}

#[repr(C)]
pub struct TileConfig {
    _tables: [u64; 2],
    pub table_lengths: [u32; 2],
}

#[repr(C)]
pub struct GetApertures {
    pub apertures: *mut Apertures,
    pub count: u32,
}

/// Each window is its first and its last address.
#[repr(C)]
pub struct Apertures {
    pub lds: [u64; 2],
    pub scratch: [u64; 2],
    pub virtual_memory: [u64; 2],
    pub gpu_id: u32,
}

pub const ALLOC_VRAM: u32 = 1 << 0;
pub const ALLOC_USER_POINTER: u32 = 1 << 2;
pub const ALLOC_COHERENT: u32 = 1 << 26;
pub const ALLOC_PUBLIC: u32 = 1 << 29;

#[repr(C)]
pub struct AllocMemory {
    pub address: u64,
    pub size: u64,
    pub handle: u64,
    /// Going in, the host's address of a user pointer.
    pub mmap_offset: u64,
    pub gpu_id: u32,
    pub flags: u32,
}

#[repr(C)]
pub struct MapMemory {
    pub handle: u64,
    pub gpu_ids: *const u32,
    pub count: u32,
    pub succeeded: u32,
}

#[repr(C)]
pub struct AvailableMemory {
    pub bytes: u64,
    pub gpu_id: u32,
}

#[repr(C)]
pub struct ExportDmaBuf {
    pub handle: u64,
    _flags: u32,
    pub descriptor: i32,
}

#[repr(C)]
pub struct DmaBufInfo {
    pub size: u64,
    _metadata: u64,
    pub metadata_bytes: u32,
    pub gpu_id: u32,
    pub flags: u32,
    pub descriptor: i32,
}

#[repr(C)]
pub struct ImportDmaBuf {
    pub address: u64,
    pub handle: u64,
    _gpu_id: u32,
    pub descriptor: i32,
}

pub const SVM_SET_ATTRIBUTES: u32 = 0;

/// Its attributes follow it, each a kind and a value.
#[repr(C)]
pub struct Svm {
    pub address: u64,
    pub size: u64,
    pub operation: u32,
    pub attribute_count: u32,
}
