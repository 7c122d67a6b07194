//! What depends on the cluster that a launch gives a kernel. It is spelled out before the kernel runs.

use super::{Signature, Width};
use serde::{Deserialize, Serialize};

/// A shared address says which block's memory it lies in, so any access may be to another block's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ClusterOp {
    /// `%cluster_nctaid`, along an axis. The other special registers are arithmetic on it.
    Size(u8),
    /// `%is_explicit_cluster`.
    IsExplicit,
    Arrive,
    Wait,
    /// `theirs = mapa(address, rank)`.
    Map,
    /// `rank = getctarank(address)`.
    Owner,
    /// How many bytes of its block's shared memory start at an address; 0 if it is no block's.
    Room,
    /// `isspacep.shared::cluster`.
    Holds,
}

impl ClusterOp {
    pub fn signature(self) -> Signature {
        use Width::{B32, B64, Pred};
        match self {
            Self::Size(_) => Signature::new(&[B32], &[]),
            Self::IsExplicit => Signature::new(&[Pred], &[]),
            Self::Arrive | Self::Wait => Signature::new(&[], &[]),
            Self::Map => Signature::new(&[B32], &[B32, B32]),
            Self::Owner | Self::Room => Signature::new(&[B32], &[B32]),
            Self::Holds => Signature::new(&[Pred], &[B64]),
        }
    }
}

/// What a kernel's directives ask of its clusters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClusterBounds {
    /// From `.reqnctapercluster`.
    pub required: Option<[u32; 3]>,
    /// From `.maxclusterrank`.
    pub most_blocks: Option<u32>,
    /// From `.explicitcluster`: a launch needs a shape.
    pub is_explicit: bool,
    /// From `.blocksareclusters`: a launch's grid counts clusters.
    pub grid_counts_clusters: bool,
}
