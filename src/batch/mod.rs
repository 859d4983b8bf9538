//! The batch system.
