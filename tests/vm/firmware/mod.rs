//! Real firmware other than a BIOS.

mod call_home;
mod uefi;
