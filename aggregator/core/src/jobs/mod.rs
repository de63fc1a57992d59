//! The scheduler's jobs: when each ran, on which hosts, and which of them a problem reaches.

mod exposure;
mod run;
mod slurm;

pub use exposure::{JobIndex, Placement};
pub use run::{Allocation, JobRun, RunKey, allocations, family_of};

pub use slurm::{NodeOrder, NodeOutcome, SlurmProgress, SlurmReport};
