//! What goes wrong around the daemon: the network, the process, the disk, the clock, other
//! services and single nodes.

mod blade;
mod children;
mod clock;
mod disk;
mod floods;
mod hanging;
mod interfaces;
mod noise;
mod oversized;
mod stalls;
mod storm;
