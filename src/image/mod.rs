//! Immutable, hash-named system images.
