//! The private VM lab.
