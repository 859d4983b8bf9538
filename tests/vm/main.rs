//! Whole installs in emulated machines, through `provision rehearse`. Needs root, and minutes.

mod adopt;
mod arm64;
mod bond;
mod confine;
mod debian_installer;
mod diskless;
mod firmware;
mod impostor;
mod install;
mod jobs;
mod kexec;
mod power;
mod raid;
mod recovery;
mod red_hat;
mod rehearsal;
mod rollout;
mod scratch;
mod secrecy;
mod staging;
mod swarm;
mod tpm;
mod upgrade;
