//! Checks of the whole site.
